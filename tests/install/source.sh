#!/bin/sh
# Installs wasmcmd from source, and deploys with the result. $1 is the way: `path`, or `git`, which installs the last
# commit. Run it with `make test-install`.
set -eu
way=$1
. "$(dirname "$0")/main_job.sh"

export CARGO_INSTALL_ROOT="$work/installed"
case "$way" in
  path)
    # `auto` is the default of a release build. Here it finds the targets for musl.
    export CARGO_TARGET_DIR="$repo/target" WASMCMD_BUILD_IN_HELPERS=auto
    cargo install --locked --path host --profile "$PROFILE"
    ;;
  git)
    # This is what `auto` falls back to on a machine without those targets.
    export CARGO_TARGET_DIR="$repo/target/from-git" WASMCMD_BUILD_IN_HELPERS="$NATIVE"
    cargo install --locked --git "file://$repo" wasmcmd --profile "$PROFILE"
    ;;
esac
unset CARGO_TARGET_DIR
main_job "$way" "$CARGO_INSTALL_ROOT/bin/wasmcmd" --file "$CARGO_INSTALL_ROOT/bin/pulumi-resource-wasmcmd"
