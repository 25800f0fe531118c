# shellcheck shell=sh
# What the scripts share. They need only a POSIX shell, coreutils and awk.
set -eu
PATH=$PATH:/usr/sbin:/sbin

fail() {
  echo "$1" >&2
  exit 1
}

# Standard input, as a JSON string.
json_of_input() {
  od -An -v -tu1 | LC_ALL=C awk 'BEGIN { printf "\"" } END { printf "\"" }
    { for (i = 1; i <= NF; i++) printf($i < 32 || $i == 34 || $i == 92 ? "\\u%04x" : "%c", $i) }'
}

json() { printf '%s' "$1" | json_of_input; }

# Usage: put PATH MODE [OWNER]. Replaces the file by standard input, so that no reader sees half of it.
put() {
  fresh=$(mktemp -- "${1%/*}/.wasmcmd.XXXXXX")
  trap 'rm -f -- "$fresh"' EXIT
  cat >"$fresh"
  [ -z "${3-}" ] || chown -- "$3" "$fresh"
  chmod -- "$2" "$fresh"
  mv -fT -- "$fresh" "$1"
}

refuse_existing() {
  if [ -e "$1" ] || [ -L "$1" ]; then fail "$1 exists already, and may be someone else's. Import it, or remove it"; fi
}
