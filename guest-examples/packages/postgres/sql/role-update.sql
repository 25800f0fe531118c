SELECT format('ALTER ROLE %I %s %s CONNECTION LIMIT %s', :'name',
  CASE WHEN :'login'::boolean THEN 'LOGIN' ELSE 'NOLOGIN' END,
  CASE WHEN :'create_databases'::boolean THEN 'CREATEDB' ELSE 'NOCREATEDB' END,
  :'connection_limit'::integer) \gexec

-- Only a superuser may name this attribute at all.
SELECT format('ALTER ROLE %I %s', rolname, CASE WHEN rolsuper THEN 'NOSUPERUSER' ELSE 'SUPERUSER' END)
FROM pg_roles WHERE rolname = :'name' AND rolsuper <> :'superuser'::boolean \gexec

SELECT format('ALTER ROLE %I PASSWORD %L', :'name', nullif(:'password', ''))
WHERE :'password' <> '' OR 'password' = ANY (string_to_array(:'changed', ' ')) \gexec

WITH wanted AS (SELECT json_array_elements_text(nullif(:'member_of', '')::json) AS role),
present AS (
  SELECT pg_get_userbyid(roleid)::text AS role FROM pg_auth_members WHERE pg_get_userbyid(member) = :'name'
)
SELECT format('GRANT %I TO %I', role, :'name') FROM (TABLE wanted EXCEPT TABLE present) AS missing
UNION ALL
SELECT format('REVOKE %I FROM %I', role, :'name') FROM (TABLE present EXCEPT TABLE wanted) AS extra
WHERE :'member_of' <> '' \gexec
