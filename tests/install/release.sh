#!/bin/sh
# Serves what `make dist` built as a release, on loopback, and installs it in each documented way. Run it with
# `make test-dist`.
set -eu
. "$(dirname "$0")/main_job.sh"

tarball=pulumi-resource-wasmcmd-v$VERSION-$PLATFORM.tar.gz
release=$work/releases/v$VERSION
digest() { shasum -a 256 <"$1" | cut -d ' ' -f 1; }
mkdir "$work/releases"
cp -R target/dist "$release"
(cd "$release" && shasum -a 256 --check SHA256SUMS && cmp "$tarball" "wasmcmd-$TARGET-v$VERSION.tgz")
serve -m http.server --bind 127.0.0.1 --directory "$work/releases"
releases=http://127.0.0.1:$port

# Runs the setup action's script as a runner would, with the digest $1.
set_up() {
  : >"$work/added-to-path"
  RELEASES=$releases SHA256=$1 RUNNER_TEMP=$work GITHUB_PATH=$work/added-to-path .github/actions/setup/install.sh
}

# Holds that the command after $1 fails, and says $1.
refused() {
  words=$1
  shift
  if "$@" >"$work/said" 2>&1; then echo "not refused: $*" && exit 1; fi
  grep "$words" "$work/said"
}

listed=$(digest "$release/SHA256SUMS") pinned=$(digest "$release/$tarball")
refused 'sha256 must be' set_up ''
refused 'SHA256SUMS has the digest' set_up "$pinned"
echo changed >>"$release/$tarball"
refused "$tarball has the digest" set_up "$listed"
[ ! -s "$work/added-to-path" ]
(
  become_new_user deceived
  refused 'invalid checksum' pulumi plugin install resource wasmcmd "$VERSION" --server "$releases/v$VERSION" --checksum "$pinned"
)
cp "target/dist/$tarball" "$release"

set_up "$listed"
unpacked=$(cat "$work/added-to-path")
for file in LICENSE wasmcmd-helper-x86_64 wasmcmd-helper-aarch64 completions/wasmcmd.bash completions/wasmcmd.zsh completions/wasmcmd.fish; do
  [ -s "$unpacked/$file" ]
done
for package in "$unpacked"/packages/*; do "$unpacked/wasmcmd" package inspect "$package"; done
"$unpacked/wasmcmd" plugin test guest-examples/rust/sql-schema --plugin "$unpacked/plugins/sql-schema.wasm"
# `cargo binstall` takes the programs and nothing else.
rm "$unpacked"/wasmcmd-helper-*
main_job release "$unpacked/wasmcmd" --server "$releases/v$VERSION" --checksum "$pinned"

case "$TARGET" in *-musl) tests/install/bare_system.sh "$unpacked" "$work/plugin.wasm" ;; esac
