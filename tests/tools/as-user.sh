#!/bin/sh
# A runner for cargo: runs a test binary as the tests' ordinary account, from a copy that it can read.
set -eu
cd "$(dirname "$0")/../.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir -p "$copy/target/debug" "$copy/home"
cp -R target/guests target/helpers "$copy/target"
cp target/debug/wasmcmd "$copy/target/debug"
cp "$1" "$copy/target/debug/tests"
shift
chown -R wasmcmd-test "$copy"
# The virtual environment in .tools may lead into root's home.
PATH=$(echo "$PATH" | tr : '\n' | grep -vF "$PWD/" | paste -sd:)
cd "$copy"
setpriv --reuid wasmcmd-test --regid wasmcmd-test --clear-groups --no-new-privs \
  env HOME="$copy/home" WASMCMD_TEST_REPO="$copy" target/debug/tests "$@"
