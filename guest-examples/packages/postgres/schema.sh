#!/bin/sh
# Usage: schema.sh load|migrate|read
# The table wasmcmd_schema names the file that last ran, so a step that was cut off after its commit doesn't run twice.
set -eu
pg() { sh "$WASMCMD_PACKAGE/pg.sh" "$@"; }

[ "$1" != read ] || pg read database-read >/dev/null
export PGDATABASE="$WASMCMD_ID" MIGRATION_FILE="$TMPDIR/statements.sql"
case $1 in
  read) exec sh "$WASMCMD_PACKAGE/pg.sh" read schema-read ;;
  load) cat <"$INPUT_FILE" >"$MIGRATION_FILE" ;;
  migrate) printf '%s\n' "${PLAN_STATEMENTS-}" >"$MIGRATION_FILE" ;;
esac
digest=$(sha256sum <"$INPUT_FILE")
MIGRATION_DIGEST=${digest%% *} pg run schema-apply --single-transaction
