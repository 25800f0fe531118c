#!/bin/sh
# Usage: cron.sh create|read|update|delete
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$WASMCMD_PACKAGE/common.sh"
# cron passes over a file with any other name.
case $WASMCMD_ID in *[!A-Za-z0-9_-]* | '') fail "name: use only letters, digits, - and _" ;; esac
path=/etc/cron.d/$WASMCMD_ID

case $1 in
  create | update)
    line=$(printf '%s\t%s\t%s' "$INPUT_SCHEDULE" "$INPUT_USER" "$INPUT_COMMAND")
    [ "$(printf '%s' "$line" | wc -l)" = 0 ] || fail "a cron entry is one line"
    [ "$1" = update ] || refuse_existing "$path"
    # To cron, a bare % ends the command.
    printf '%s\n' "$line" | sed 's/%/\\%/g' | put "$path" 0644
    ;;
  delete) rm -f "$path" ;;
  read)
    [ -e "$path" ] || exit "$WASMCMD_GONE"
    # The first job of the file, split into its schedule, its user and its command.
    part() {
      sed -En "/^[[:space:]]*[0-9*@]/ { s/\\\\%/%/g
        s/^[[:space:]]*(@[a-z]+|([^[:space:]]+[[:space:]]+){4}[^[:space:]]+)[[:space:]]+([^[:space:]]+)[[:space:]]+(.*)/\\$1/p; q; }" "$path"
    }
    printf '{"schedule": %s, "user": %s, "command": %s}\n' "$(json "$(part 1)")" "$(json "$(part 3)")" "$(json "$(part 4)")"
    ;;
esac
