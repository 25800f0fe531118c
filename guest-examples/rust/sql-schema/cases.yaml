cases:
  - name: a new column is added
    old: &users { texts: { schema.sql: "CREATE TABLE users (id int, name varchar(20));" } }
    new: { texts: { schema.sql: "CREATE TABLE users (id int, name varchar(20), age int);" } }
    expect: { action: update, variables: { STATEMENTS: "ALTER TABLE users ADD COLUMN age INT;" } }
  - name: a type is widened
    old: *users
    new: { texts: { schema.sql: "CREATE TABLE users (id int, name text);" } }
    expect: { action: update, reason: ALTER COLUMN name TYPE TEXT }
  - name: another spelling runs nothing
    old: *users
    new: { texts: { schema.sql: "-- People\ncreate table USERS (\n  id integer, name character varying(20))" } }
    expect: { action: save }
  - name: a narrower type is refused
    old: *users
    new: { texts: { schema.sql: "CREATE TABLE users (id int, name varchar(10));" } }
    expect: { action: refuse, reason: could lose data }
  - name: a dropped column is refused
    old: *users
    new: { texts: { schema.sql: "CREATE TABLE users (id int);" } }
    expect: { action: refuse, reason: users.name would lose its data }
  - name: a dropped table is refused
    old: *users
    new: { texts: { schema.sql: "" } }
    expect: { action: refuse, reason: would lose its rows }
  - name: a column that the rows lack is refused
    old: *users
    new: { texts: { schema.sql: "CREATE TABLE users (id int, name varchar(20), age int NOT NULL);" } }
    expect: { action: refuse, reason: Give it a DEFAULT }
  - name: any other statement is refused
    old: *users
    new: { texts: { schema.sql: "CREATE TABLE users (id int, name varchar(20)); TRUNCATE users;" } }
    expect: { action: refuse, reason: is not understood }
  - name: a mistake gets its line
    old: *users
    new: { texts: { schema.sql: "CREATE TABLE users (\nid int,,)" } }
    expect: { action: refuse, reason: "Line: 2" }
