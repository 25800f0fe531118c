SELECT format('CREATE DATABASE %I OWNER %I ENCODING %L CONNECTION LIMIT %s TEMPLATE template0', :'name',
  coalesce(nullif(:'owner', ''), current_user), :'encoding', :'connection_limit'::integer) \gexec
