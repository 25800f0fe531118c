-- What is made from here on belongs to the database's owner, who can then use it.
SELECT format('SET LOCAL ROLE %I', pg_get_userbyid(datdba)) FROM pg_database WHERE datname = current_database() \gexec
