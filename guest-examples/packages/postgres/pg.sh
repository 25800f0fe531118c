#!/bin/sh
# Usage: pg.sh run|read NAME [OPTION...]
# Runs sql/NAME.sql. psql takes every value from the environment, so none is in a process list or is taken for SQL.
set -eu
mode=$1
script=$WASMCMD_PACKAGE/sql/$2.sql
shift 2

export PGHOST="$CONFIG_HOST" PGPORT="$CONFIG_PORT" PGUSER="$CONFIG_USER" PGPASSWORD="${CONFIG_PASSWORD-}"
export PGSSLMODE="$CONFIG_SSL_MODE" PGDATABASE="${PGDATABASE:-postgres}" PGCLIENTENCODING=UTF8 PGCONNECT_TIMEOUT=30
# psql looks in the home for a password and certificates, and the sandbox has closed the real one.
export HOME="$TMPDIR"

printed=$(psql --no-psqlrc --no-password --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 \
  --file "$WASMCMD_PACKAGE/sql/values.sql" --file "$script" "$@")
if [ -n "$printed" ]; then
  printf '%s\n' "$printed"
elif [ "$mode" = read ]; then
  exit "$WASMCMD_GONE"
fi
