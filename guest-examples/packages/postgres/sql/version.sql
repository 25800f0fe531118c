SELECT json_build_object(
  'major', current_setting('server_version_num')::integer / 10000,
  'version', current_setting('server_version')
);
