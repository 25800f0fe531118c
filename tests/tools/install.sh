#!/bin/sh
# Installs one group of the tools that the tests need: into .tools where it can, else from Debian.
# The npm packages go beside their package.json, in this folder.
set -eu
cd "$(dirname "$0")/../.."
tools=$PWD/.tools
mkdir -p "$tools/bin"

debian() {
  missing=$(for package; do dpkg -s "$package" >/dev/null 2>&1 || echo "$package"; done | xargs)
  [ -n "$missing" ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalent of these, then run: touch .tools/$group.ready" >&2
    echo "  $missing" >&2
    exit 1
  fi
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  # shellcheck disable=SC2086
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing
}

group=$1
case "$group" in
  rust) rustup target add wasm32-wasip2 ;;
  c) debian clang-14 lld-14 libclang-rt-14-dev-wasm32 wasi-libc ;;
  go) go version ;;
  musl)
    rustup target add "$(uname -m)-unknown-linux-musl"
    debian musl-tools
    ;;
  python)
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --no-compile -r tests/tools/requirements.txt
    ;;
  macos)
    rustup target add aarch64-apple-darwin
    python3 -m venv "$tools/zig"
    "$tools/zig/bin/pip" install --quiet --no-compile ziglang==0.17.1
    ;;
  actionlint) GOBIN="$tools/bin" go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 ;;
  typescript)
    (cd tests/tools && npm ci --no-audit --no-fund)
    # `wasmcmd plugin build` looks for its tools in the folders above a plugin, and installs its own if it finds none.
    ln -sfn ../../tests/tools/node_modules guest-examples/typescript/node_modules
    ;;
  servers)
    debian openssh-server openssh-client docker-registry apache2-utils sudo procps curl git openssl python3-pip shellcheck \
      postgresql dropbear-bin busybox-static
    ;;
  sandboxed)
    debian awscli default-jdk-headless expect gcc gnupg iproute2 jq maven perl rsync sqlite3 strace tmux wget
    # Debian has neither, so conda-forge gives one to a machine that has none.
    command -v tofu >/dev/null || command -v terraform >/dev/null || {
      micromamba create --quiet --yes --prefix "$tools/tofu" --channel conda-forge opentofu=1.11.5
      cp "$tools/tofu/bin/tofu" "$tools/bin/tofu"
    }
    ;;
  gitea) micromamba create --quiet --yes --prefix "$tools/gitea" --channel conda-forge gitea=1.25.4 ;;
  gcs) GOBIN="$tools/bin" go install -ldflags "-s -w" github.com/fsouza/fake-gcs-server@v1.56.1 ;;
  pulumi)
    # Go's compiler is quicker when it collects garbage less often.
    export GOBIN="$tools/bin" GOGC=400
    version=github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0
    command -v pulumi >/dev/null || go -C tests/tools/pulumi install -ldflags "-s -w -X $version" tool
    command -v pulumi-language-yaml >/dev/null || go -C tests/tools/pulumi-yaml install -ldflags "-s -w" tool
    go -C tests/tools/pulumi install -ldflags "-s -w" ./...
    ;;
esac
