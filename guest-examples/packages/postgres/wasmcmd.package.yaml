name: pg
version: 1.1.0
description: Roles, databases, schemas and migrations in a PostgreSQL server. It needs psql 15 or later.

config:
  host: { type: string, default: localhost, onChange: replace, description: The server's name or address. }
  port: { type: integer, default: 5432, description: Its port. }
  user: { type: string, default: postgres, description: A role that may create roles and databases. }
  password: { type: string, secret: true, description: That role's password. }
  sslMode: { type: string, default: prefer, enum: [disable, prefer, require], description: Whether to use TLS. }

sandbox:
  network: ["${config.host}:${config.port}"]

resources:
  Role:
    description: A user or a group.
    inputs:
      name: { type: string, required: true, onChange: replace, description: Its name. }
      login: { type: boolean, default: true, description: Whether it can log in. }
      password: { type: string, secret: true, description: "Its password. The server can't tell it back, so it never drifts." }
      createDatabases: { type: boolean, default: false, description: Whether it can create databases. }
      superuser: { type: boolean, default: false, description: Whether it passes every check. }
      connectionLimit: { type: integer, default: -1, description: The most connections that it may have. -1 is no limit. }
      memberOf:
        type: list
        items: string
        unordered: true
        description: All the roles that it belongs to. Without this, its memberships are left alone.
    outputs:
      oid: { type: integer, required: true, stable: true, description: Its number in the catalogue. }
    id: name
    create: sh "$WASMCMD_PACKAGE/pg.sh" run role-create --single-transaction
    read: sh "$WASMCMD_PACKAGE/pg.sh" read role-read
    update: sh "$WASMCMD_PACKAGE/pg.sh" run role-update --single-transaction
    delete: sh "$WASMCMD_PACKAGE/pg.sh" run role-delete

  Database:
    description: A database. Deleting it deletes its data.
    inputs:
      name: { type: string, required: true, onChange: replace, description: Its name. }
      owner: { type: string, description: The role that owns it. By default the configured user. }
      encoding: { type: string, default: UTF8, onChange: refuse, description: "Its encoding, which can't be changed." }
      connectionLimit: { type: integer, default: -1, description: The most connections that it may have. -1 is no limit. }
    outputs:
      oid: { type: integer, required: true, stable: true, description: Its number in the catalogue. }
    id: name
    create: sh "$WASMCMD_PACKAGE/pg.sh" run database-create
    read: sh "$WASMCMD_PACKAGE/pg.sh" read database-read
    update: sh "$WASMCMD_PACKAGE/pg.sh" run database-update --single-transaction
    delete: sh "$WASMCMD_PACKAGE/pg.sh" run database-delete

  Migrations:
    description: >-
      Runs each .sql file of a folder once, in the order of their names, each in a transaction, and as the database's owner.
      Deleting it undoes nothing.
    inputs:
      database: { type: string, required: true, onChange: replace, description: The database to run them in. }
      folder: { type: string, default: migrations, description: The folder of the files. }
    outputs:
      applied: { type: list, items: string, required: true, description: The files that have run. }
    id: database
    watch: ["${inputs.folder}/*.sql"]
    sandbox:
      read: ["${inputs.folder}"]
    create: sh "$WASMCMD_PACKAGE/migrations.sh" apply
    read: sh "$WASMCMD_PACKAGE/migrations.sh" read
    update: sh "$WASMCMD_PACKAGE/migrations.sh" apply
    diff:
      # wasmcmd plugin build ../../rust/migrations --output plugin.wasm
      - plugin: plugin.wasm

  Schema:
    description: >-
      Keeps a database's tables as one file describes them. An edit that only adds is applied in a transaction, as the
      database's owner. Any other is refused. Deleting it drops nothing.
    inputs:
      database: { type: string, required: true, onChange: replace, description: The database. }
      file: { type: string, default: schema.sql, onChange: save, description: The file of CREATE statements. }
    id: database
    watchText: ["${inputs.file}"]
    sandbox:
      read: ["${inputs.file}"]
    create: sh "$WASMCMD_PACKAGE/schema.sh" load
    read: sh "$WASMCMD_PACKAGE/schema.sh" read
    update: sh "$WASMCMD_PACKAGE/schema.sh" migrate
    diff:
      # wasmcmd plugin build ../../rust/sql-schema --output sql-schema.wasm
      - plugin: sql-schema.wasm

functions:
  getVersion:
    description: The server's version.
    outputs:
      major: { type: integer, required: true, description: Such as 15. }
      version: { type: string, required: true, description: As the server spells it. }
    run: sh "$WASMCMD_PACKAGE/pg.sh" run version
