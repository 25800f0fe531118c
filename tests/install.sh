#!/bin/sh
# Installs wasmcmd in each documented way, outside the checkout, and runs the main job with the
# result. Run it with `make test-install`. The git URL installs the last commit.
set -eu
cd "$(dirname "$0")/.."
repo=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="$repo/target"

# Only Pulumi and the system are on PATH, beside the folder $2.
main_job() (
  mkdir -p "$work/$1/project" "$work/$1/tools"
  cd "$work/$1"
  ln -s "$(command -v pulumi)" "$(command -v pulumi-language-yaml)" tools
  export HOME="$PWD" PATH="$2:$PWD/tools:/usr/bin:/bin" PULUMI_BACKEND_URL="file://$PWD" PULUMI_CONFIG_PASSPHRASE=test \
    PULUMI_SKIP_UPDATE_CHECK=true PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true
  export PULUMI_HOME="$PWD/.pulumi" XDG_CACHE_HOME="$PWD/.cache"
  cd project
  example=$repo/guest-examples/rust/team
  cp "$example/team.sh" "$example/Pulumi.yaml" "$example/wasmcmd.yaml" .
  cp "$repo/target/guests/rust-team.wasm" plugin.wasm
  if [ $# = 3 ]; then
    pulumi plugin install resource wasmcmd "$VERSION" --file "$3"
  else
    pulumi plugin install resource wasmcmd 0.1.0 --file "$(command -v pulumi-resource-wasmcmd)"
  fi
  pulumi stack init dev
  story Pulumi.yaml "pulumi up --yes --skip-preview" "pulumi destroy --yes --skip-preview"
  story wasmcmd.yaml "${INSTALLED:-}wasmcmd apply" "${INSTALLED:-}wasmcmd destroy"
  "${INSTALLED:-}wasmcmd" package new notes
  # Nothing listens there, so a download would fail.
  HTTPS_PROXY=http://127.0.0.1:1 pulumi package add wasmcmd ./notes
  echo "ok: installed by $1"
)

story() {
  $2
  echo member >>out/platform/members
  sed -i 's/the build farm/CI/' "$1"
  $2
  [ "$(cat out/platform/about out/platform/members | xargs)" = "Runs CI member" ]
  sed -i 's/SLUG: platform/SLUG: tools/' "$1"
  $2
  [ "$(ls out)" = tools ]
  $3
  [ -z "$(ls out)" ]
}

(cd target/dist && sha256sum --check SHA256SUMS)
plugin=$work/tarball/.pulumi/plugins/resource-wasmcmd-v$VERSION
INSTALLED=$plugin/ main_job tarball /nowhere "$repo"/target/dist/*.tar.gz
for file in LICENSE wasmcmd-helper-x86_64 wasmcmd-helper-aarch64 completions/wasmcmd.bash completions/wasmcmd.zsh completions/wasmcmd.fish; do
  [ -s "$plugin/$file" ]
done

cargo install --locked --path host --profile "$PROFILE" --root "$work/path"
main_job path "$work/path/bin"
# Cargo would take either copy's build of our crates for the other's, so they are built afresh.
forget_ours() { cargo clean --quiet --profile "$PROFILE" -p wasmcmd -p wasmcmd-derive -p wasmcmd-native-code -p wasmcmd-sandbox; }
trap 'rm -rf "$work"; forget_ours' EXIT
forget_ours
cargo install --locked --git "file://$repo" wasmcmd --profile "$PROFILE" --root "$work/git"
main_job git "$work/git/bin"
