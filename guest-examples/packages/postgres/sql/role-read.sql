SELECT json_build_object(
  'oid', oid::bigint,
  'login', rolcanlogin,
  'createDatabases', rolcreatedb,
  'superuser', rolsuper,
  'connectionLimit', rolconnlimit,
  'memberOf', ARRAY(SELECT DISTINCT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = pg_roles.oid)
)
FROM pg_roles WHERE rolname = :'name';
