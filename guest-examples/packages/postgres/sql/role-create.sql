CREATE ROLE :"name";
\ir role-update.sql
