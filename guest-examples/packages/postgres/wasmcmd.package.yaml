name: pg
version: 1.0.0
description: Roles, databases and migrations in a PostgreSQL server. It needs psql 15 or later.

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
      Runs each .sql file of a folder once, in the order of their names, and each in a transaction.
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

functions:
  getVersion:
    description: The server's version.
    outputs:
      major: { type: integer, required: true, description: Such as 15. }
      version: { type: string, required: true, description: As the server spells it. }
    run: sh "$WASMCMD_PACKAGE/pg.sh" run version
