#!/bin/sh
# A runner for cargo: runs a test binary as an ordinary account, from a copy that it can read. It needs root.
set -eu
cd "$(dirname "$0")/../.."
repo=$PWD
uid=61000
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
trap 'exit 1' HUP INT TERM
mkdir -p "$copy/target/debug" "$copy/home"
cp -R target/guests target/helpers "$copy/target"
cp target/debug/wasmcmd "$copy/target/debug"
cp "$1" "$copy/target/debug/tests"
shift
chown -R $uid "$copy"
# The virtual environment in .tools may lead into root's home.
PATH=$(echo "$PATH" | tr : '\n' | grep -vF "$PWD/" | paste -sd:)
cd "$copy"
# Without CARGO, the tests take the copied programs as they are.
"$repo/tests/tools/with-account.sh" wasmcmd-test $uid \
  setpriv --reuid wasmcmd-test --regid wasmcmd-test --clear-groups --no-new-privs \
  env -u CARGO HOME="$copy/home" WASMCMD_TEST_REPO="$copy" target/debug/tests "$@"
