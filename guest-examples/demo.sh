#!/bin/sh
# Shows a package, a plugin that decides about a team, and the sandbox. Run it with `make demo`.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/package" "$work/project"

title() { printf '\n== %s\n' "$1"; }
edit() { sed "$1" wasmcmd.yaml >edited && mv edited wasmcmd.yaml; }
refused() { if wasmcmd run -- "$@" </dev/null; then echo "that should have been refused" >&2 && exit 1; fi; }

title "A package: a manifest and one script make a typed resource"
cd "$work/package"
wasmcmd package new notes
cat >wasmcmd.yaml <<'END'
packages:
  notes: { source: ./notes }
resources:
  todo: { type: notes:Note, properties: { name: todo, text: Water the plants } }
END
wasmcmd apply --yes

title "Someone edits the note. A refresh shows the field, and an apply repairs it"
printf 'Go home early' >todo.txt
wasmcmd refresh
wasmcmd apply --yes
echo "note: $(cat todo.txt)"

cd "$work/project"
cp "$examples/rust/team/team.sh" "$examples/rust/team/wasmcmd.yaml" .
cp "$examples/../target/guests/rust-team.wasm" plugin.wasm

title "Plain commands, with a plugin: create a team; then someone adds a member"
wasmcmd apply --yes
echo member-1 >>out/platform/members

title "A new description updates it in place"
edit 's/Runs the build farm/Runs the build farm and CI/'
wasmcmd apply --yes
echo "members: $(cat out/platform/members)"

title "A new slug replaces it"
edit 's/SLUG: platform/SLUG: infrastructure/'
wasmcmd apply --yes
echo "teams: $(ls out)"

title "The sandbox refuses a write outside the project"
refused touch "$work/outside"

title "And a connection, before it is attempted"
refused bash -c 'echo hello >/dev/tcp/127.0.0.2/9'

title "Destroy"
wasmcmd destroy --yes
