#!/bin/sh
# Usage: user.sh create|read|update|delete
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$WASMCMD_PACKAGE/common.sh"
name=$WASMCMD_ID

# Runs useradd or usermod with what the inputs ask for.
with_settings() {
  set -- "$@" --shell "$INPUT_SHELL" --comment "$INPUT_COMMENT"
  [ -z "${INPUT_HOME-}" ] || set -- "$@" --home "$INPUT_HOME"
  # A group's name has no quote or comma, so the JSON list needs no parser.
  [ -z "${INPUT_GROUPS-}" ] || set -- "$@" --groups "$(printf '%s' "$INPUT_GROUPS" | tr -d '[]"')"
  "$@" -- "$name"
}

# The line of /etc/passwd, or nothing. Only a local account is ours to change.
entry=$(NAME=$name awk -F: '$1 == ENVIRON["NAME"] ""' /etc/passwd)

case $1 in
  create) with_settings useradd --no-log-init --create-home ;;
  update) with_settings usermod ;;
  delete) [ -z "$entry" ] || userdel -- "$name" ;;
  read)
    [ -n "$entry" ] || exit "$WASMCMD_GONE"
    field() { printf '%s' "$entry" | cut -d: -f"$1"; }
    groups=$(NAME=$name awk -F: 'index("," $4 ",", "," ENVIRON["NAME"] ",") { printf "%s\"%s\"", comma, $1; comma = "," }' /etc/group)
    printf '{"uid": %s, "comment": %s, "home": %s, "shell": %s, "groups": [%s]}\n' \
      "$(field 3)" "$(json "$(field 5)")" "$(json "$(field 6)")" "$(json "$(field 7)")" "$groups"
    ;;
esac
