-- The values of every script. One that is absent is empty.
\set password ''
\set changed ''
\set member_of ''
\set owner ''
\set encoding ''
\set applied '[]'
\getenv name WASMCMD_ID
\getenv login INPUT_LOGIN
\getenv password INPUT_PASSWORD
\getenv changed WASMCMD_CHANGED
\getenv create_databases INPUT_CREATE_DATABASES
\getenv connection_limit INPUT_CONNECTION_LIMIT
\getenv member_of INPUT_MEMBER_OF
\getenv superuser INPUT_SUPERUSER
\getenv applied OUTPUT_APPLIED
\getenv owner INPUT_OWNER
\getenv encoding INPUT_ENCODING
\getenv file MIGRATION_FILE
\getenv migration MIGRATION_NAME
\getenv digest MIGRATION_DIGEST
SET client_min_messages = warning;
