#!/bin/sh
# Usage: file.sh create|read|update|delete
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$WASMCMD_PACKAGE/common.sh"
path=$WASMCMD_ID
case $path in /*) ;; *) fail "path: write it from the root, as in /etc/motd" ;; esac

case $1 in
  create | update)
    case $INPUT_MODE in [0-7][0-7][0-7][0-7]) ;; *) fail "mode: write four octal digits in quotes, as in \"0644\"" ;; esac
    [ "$1" = update ] || refuse_existing "$path"
    printf '%s' "$INPUT_CONTENT" | put "$path" "$INPUT_MODE" "${INPUT_OWNER-}"
    ;;
  delete) rm -f -- "$path" ;;
  read)
    [ -e "$path" ] || exit "$WASMCMD_GONE"
    digest=$(sha256sum <"$path")
    printf '{"content": %s, "mode": "%04d", "owner": %s, "sha256": "%s"}\n' \
      "$(json_of_input <"$path")" "$(stat -L -c %a -- "$path")" "$(json "$(stat -L -c %U -- "$path")")" "${digest%% *}"
    ;;
esac
