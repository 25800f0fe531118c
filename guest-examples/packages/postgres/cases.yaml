# For another server: wasmcmd package test --config host=127.0.0.1 --config port=5433
config:
  password: { $secretEnv: PGPASSWORD }
cases:
  - type: getVersion
  - name: a group
    type: Role
    properties: { name: test readers, login: false }
  - type: Role
    properties: { name: "test o'brien \"app\"; --", password: first-$ecret's }
    changes:
      - { properties: { connectionLimit: 10, memberOf: [test readers, pg_monitor] }, expect: update }
      - { properties: { memberOf: [pg_monitor, test readers] }, expect: keep }
      - { properties: { password: second-secret, memberOf: [pg_monitor], connectionLimit: null }, expect: update }
      - { properties: { name: test 'owner' }, expect: replace }
  - type: Database
    properties: { name: test "shop" host=elsewhere }
    changes:
      - { properties: { owner: test 'owner', connectionLimit: 20 }, expect: update }
      - { properties: { encoding: LATIN1 }, expect: refuse }
  - type: Migrations
    properties: { database: test "shop" host=elsewhere }
    files: { migrations/1 orders.sql: "CREATE TABLE orders (id integer);" }
    outputs: { applied: [1 orders.sql] }
    changes:
      - files: { migrations/2-total.sql: "ALTER TABLE orders ADD total integer;" }
        expect: update
        outputs: { applied: [1 orders.sql, 2-total.sql] }
      - files: { migrations/1 orders.sql: "CREATE TABLE orders (id bigint);" }
        expect: refuse
  - type: Schema
    properties: { database: test "shop" host=elsewhere }
    files: { schema.sql: "CREATE TABLE users (id integer);" }
    changes:
      - { files: { schema.sql: "CREATE TABLE users (id bigint, name text);" }, expect: update }
      - { files: { schema.sql: "CREATE TABLE users (id bigint);" }, expect: refuse }
