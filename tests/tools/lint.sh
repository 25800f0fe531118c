#!/bin/sh
# Every language's formatter, linter and type checker. Run it with `make lint`, which installs them.
set -eu
cd "$(dirname "$0")/../.."
scratch=target/lint
rm -rf $scratch
for language in rust python go typescript c; do wasmcmd plugin new --lang $language $scratch/$language >/dev/null; done

cargo fmt --all --check
rustfmt --check --edition 2024 tests/programs/sandbox/get.rs
# These two link nothing, so any file can stand for libFuzzer, which takes minutes to compile.
export CUSTOM_LIBFUZZER_PATH="$PWD/LICENSE"
cargo clippy --locked --target-dir target/clippy --workspace --all-targets --features fuzz -- -D warnings
# CI doesn't fuzz, so this is what holds that our crates still compile as `make fuzz` builds them.
RUSTC_WORKSPACE_WRAPPER=$PWD/tests/fuzz/instrument.sh cargo check --locked --target-dir target/clippy --workspace --lib --features fuzz
for workspace in guest-examples/rust tests/guests $scratch/rust; do
  (cd "$workspace" && cargo fmt --all --check &&
    CARGO_TARGET_DIR="$OLDPWD/guest-examples/rust/target" cargo clippy --release --workspace --target wasm32-wasip2 -- -D warnings)
done

ruff check --config tests/tools/ruff.toml .
ruff format --config tests/tools/ruff.toml --check --quiet host guest-examples tests/programs
for project in $scratch/python guest-examples/python/semver guest-examples/python/migrations; do
  mypy --strict --cache-dir target/mypy "$project"/*.py
done

eslint --config tests/tools/eslint.config.mjs --max-warnings 0 host guest-examples tests
for project in $scratch/typescript guest-examples/typescript/semver guest-examples/typescript/certificate guest-examples/typescript/compose; do
  tsc --project "$project"
done

unformatted=$(gofmt -l host guest-examples tests/programs tests/tools/pulumi)
[ -z "$unformatted" ] || { echo "gofmt: $unformatted" && exit 1; }
for project in $scratch/go guest-examples/go/*; do GOOS=wasip1 GOARCH=wasm go -C "$project" vet .; done
go -C tests/tools/pulumi vet ./...
go vet tests/programs/sandbox/get.go

clang-14 --target=wasm32-wasi -fsyntax-only -Wall -Wextra -Werror $scratch/c/*.c guest-examples/c/*/*.c
git ls-files '*.sh' .ci/run | xargs shellcheck --external-sources --source-path=SCRIPTDIR
actionlint docs/github-actions.yml .github/workflows/*.yml
check-jsonschema --quiet --builtin-schema vendor.github-actions .github/actions/*/action.yml
check-jsonschema --quiet --builtin-schema vendor.gitlab-ci docs/gitlab-ci.yml
