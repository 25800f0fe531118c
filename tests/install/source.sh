#!/bin/sh
# Installs wasmcmd from source in each documented way, and deploys with the result. Run it with `make test-install`.
# The git URL installs the last commit.
set -eu
. "$(dirname "$0")/main_job.sh"

# Deploys with what was installed last. $1 names the way.
deploy() { main_job "$1" "$CARGO_INSTALL_ROOT/bin/wasmcmd" --file "$CARGO_INSTALL_ROOT/bin/pulumi-resource-wasmcmd"; }

export CARGO_TARGET_DIR="$repo/target"
# `auto` is the default of a release build. Here it finds the targets for musl.
export CARGO_INSTALL_ROOT="$work/path" WASMCMD_BUILD_IN_HELPERS=auto
cargo install --locked --path host --profile "$PROFILE"
deploy path

# Cargo would take either copy's build of our crates for the other's, so they are built afresh.
forget_ours() { cargo clean --quiet --profile "$PROFILE" -p wasmcmd -p wasmcmd-derive -p wasmcmd-native-code -p wasmcmd-sandbox; }
trap 'clean_up; forget_ours' EXIT
forget_ours
# This is what `auto` falls back to on a machine without those targets.
export CARGO_INSTALL_ROOT="$work/git" WASMCMD_BUILD_IN_HELPERS="$NATIVE"
cargo install --locked --git "file://$repo" wasmcmd --profile "$PROFILE"
deploy git
