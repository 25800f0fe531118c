#!/bin/sh
# Installs wasmcmd from source in each documented way, and deploys with the result. Run it with `make test-install`.
# The git URL installs the last commit.
set -eu
. "$(dirname "$0")/main_job.sh"

# $1 names the way, and $2 is which helpers to build in. The rest are flags for `cargo install`.
install_and_deploy() {
  way=$1 helpers=$2 bin=$work/$1/bin
  shift 2
  CARGO_TARGET_DIR=$repo/target WASMCMD_BUILD_IN_HELPERS=$helpers \
    cargo install --locked --profile "$PROFILE" --root "$work/$way" "$@"
  main_job "$way" "$bin/wasmcmd" --file "$bin/pulumi-resource-wasmcmd"
}

# `auto` is the default of a release build. Here it finds the targets for musl.
install_and_deploy path auto --path host

# Cargo would take either copy's build of our crates for the other's, so they are built afresh.
forget_ours() { cargo clean --quiet --profile "$PROFILE" -p wasmcmd -p wasmcmd-derive -p wasmcmd-native-code -p wasmcmd-sandbox; }
trap 'clean_up; forget_ours' EXIT
forget_ours
# This is what `auto` falls back to on a machine without those targets.
install_and_deploy git "$NATIVE" --git "file://$repo" wasmcmd
