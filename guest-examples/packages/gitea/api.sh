#!/bin/sh
# Usage: api.sh METHOD PATH [BODY [ANSWER]]
# Sends one request. BODY and ANSWER are jq programs: one makes the JSON to send, and the other what is printed.
set -eu
body=$(jq -n "${3:-empty}")
status=$(printf %s "$body" | curl --silent --show-error --request "$1" "${CONFIG_URL%/}/api/v1/$2" \
  --header "Authorization: token $CONFIG_TOKEN" --json @- --output "$TMPDIR/answer" --write-out '%{http_code}')
case $1:$status in
  *:2??) jq "${4:-empty}" "$TMPDIR/answer" ;;
  DELETE:404) ;;
  GET:404) exit "$WASMCMD_GONE" ;;
  *) echo "$1 $2: $status $(cat "$TMPDIR/answer")" >&2 && exit 1 ;;
esac
