#!/bin/sh
# Inputs come as INPUT_*, the configuration as CONFIG_*, and the id as WASMCMD_ID.
set -eu
file=$CONFIG_FOLDER/$WASMCMD_ID.txt

# Standard input as a JSON string. With jq, this is `jq -Rs .`.
json() {
  od -An -v -tu1 | LC_ALL=C awk 'BEGIN { printf "\"" } END { printf "\"" }
    { for (i = 1; i <= NF; i++) printf($i < 32 || $i == 34 || $i == 92 ? "\\u%04x" : "%c", $i) }'
}

case $1 in
  create)
    # A file that is there already may be someone else's. It can be imported.
    set -C
    printf '%s' "$INPUT_TEXT" >"$file"
    ;;
  update) printf '%s' "$INPUT_TEXT" >"$file" ;;
  delete) rm -f "$file" ;;
  read)
    # One JSON object: the inputs as the thing really has them, and the outputs.
    [ -e "$file" ] || exit "$WASMCMD_GONE"
    printf '{"text": %s, "bytes": %s}\n' "$(json <"$file")" "$(wc -c <"$file")"
    ;;
esac
