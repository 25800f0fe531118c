SELECT json_build_object(
  'oid', oid::bigint,
  'owner', pg_get_userbyid(datdba),
  -- An encoding has several names, and the one that was given is as right as the server's.
  'encoding', CASE WHEN pg_char_to_encoding(:'encoding') = encoding THEN :'encoding' ELSE pg_encoding_to_char(encoding) END,
  'connectionLimit', datconnlimit
)
FROM pg_database WHERE datname = :'name';
