#!/bin/sh
# The script of the tests' package. An item is a JSON file, and each step that changes one is logged with its variables.
set -eu
file=$CONFIG_FOLDER/$WASMCMD_ID.json
if [ "$1" = read ]; then
  [ -e "$file" ] || exit "$WASMCMD_GONE"
  env | grep -E '^(INPUT|CONFIG)_' | sort >"$CONFIG_FOLDER/read.env"
  exec cat "$file"
fi

echo "$1 $WASMCMD_ID" >>"$CONFIG_FOLDER/log"
env | grep -E '^(INPUT|OLD|OUTPUT|CONFIG|PLAN)_' | sort >"$CONFIG_FOLDER/step.env"
echo "logging in with ${CONFIG_TOKEN-nothing}, for ${INPUT_PASSWORD-nobody}"
[ "$1" != delete ] || exec rm "$file"
printf '{"size": %s, "tags": %s, "serial": 7, "stamp": "%s", "extra": 1}\n' "$INPUT_SIZE" "${INPUT_TAGS-[]}" "$1" >"$file"
echo '{"key": "hunter2-key"}' >"$WASMCMD_OUTPUT"
