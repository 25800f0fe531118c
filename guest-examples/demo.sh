#!/bin/sh
# Creates, updates and replaces a team, then shows the sandbox at work. Run it with `make demo`.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/project"
cd "$work/project"
cp "$examples/rust/team/team.sh" "$examples/rust/team/wasmcmd.yaml" .
cp "$examples/../target/guests/rust-team.wasm" plugin.wasm

title() { printf '\n== %s\n' "$1"; }
edit() { sed "$1" wasmcmd.yaml >edited && mv edited wasmcmd.yaml; }
refused() { if wasmcmd run -- "$@" </dev/null; then echo "that should have been refused" >&2 && exit 1; fi; }

title "Create the team; then someone adds a member"
wasmcmd apply
echo member-1 >>out/platform/members

title "A new description updates it in place"
edit 's/Runs the build farm/Runs the build farm and CI/'
wasmcmd apply
echo "members: $(cat out/platform/members)"

title "A new slug replaces it"
edit 's/SLUG: platform/SLUG: infrastructure/'
wasmcmd apply
echo "teams: $(ls out)"

title "The sandbox refuses a write outside the project"
refused touch "$work/outside"

title "And a connection, before it is attempted"
refused bash -c 'echo hello >/dev/tcp/127.0.0.2/9'

title "Destroy"
wasmcmd destroy
