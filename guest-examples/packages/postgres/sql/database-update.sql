SELECT format('ALTER DATABASE %I CONNECTION LIMIT %s', :'name', :'connection_limit'::integer) \gexec
SELECT format('ALTER DATABASE %I OWNER TO %I', :'name', :'owner') WHERE :'owner' <> '' \gexec
