#!/bin/sh
# Usage: migrations.sh apply|read
# The table wasmcmd_migrations lists the files that have run. Each is listed in the transaction that runs it.
set -eu
pg() { sh "$WASMCMD_PACKAGE/pg.sh" "$@"; }

# Without its database, the resource is gone.
[ "$1" = apply ] || pg read database-read >/dev/null
export PGDATABASE="$WASMCMD_ID"
if [ "$1" = read ]; then
  pg read migrations-read
  exit
fi

pg run migrations-prepare
for file in "$INPUT_FOLDER"/*.sql; do
  [ -e "$file" ] || continue
  # psql would take a path that starts with `~` or `-` for something else.
  case $file in /*) ;; *) file=./$file ;; esac
  digest=$(sha256sum <"$file")
  export MIGRATION_FILE="$file" MIGRATION_NAME="${file##*/}" MIGRATION_DIGEST="${digest%% *}"
  pg run migrations-apply --single-transaction
done
