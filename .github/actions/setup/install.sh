#!/bin/sh
# The setup action's one step; action.yml describes its variables. Nothing is unpacked before its digest is checked.
set -eu

fail() {
  echo "wasmcmd was not installed: $1" >&2
  exit 1
}

# Downloads the release's file $1, which must have the digest $2.
download() {
  curl --fail --silent --show-error --location --retry 3 --output "$1" "$RELEASES/v$VERSION/$1" ||
    fail "can't download $RELEASES/v$VERSION/$1. Check version and releases"
  found=$( (if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi) <"$1" | cut -d ' ' -f 1)
  [ "$found" = "$2" ] || fail "$1 has the digest $found, and should have $2. Check that sha256 belongs to v$VERSION"
}

VERSION=${VERSION#v}
pinned=$(printf %s "$SHA256" | tr A-F a-f)
[ ${#pinned} = 64 ] || fail "sha256 must be the 64 hexadecimal digits of the digest of the release's SHA256SUMS"
platform=$(uname -sm | tr 'A-Z ' a-z- | sed 's/x86_64/amd64/; s/aarch64/arm64/')
tarball=pulumi-resource-wasmcmd-v$VERSION-$platform.tar.gz

folder=$(mktemp -d "$RUNNER_TEMP/wasmcmd.XXXXXX")
cd "$folder"
download SHA256SUMS "$pinned"
listed=$(awk -v name="$tarball" '$2 == name { print $1 }' SHA256SUMS)
[ -n "$listed" ] || fail "v$VERSION has no tarball for $platform"
download "$tarball" "$listed"
tar -xzf "$tarball"
rm SHA256SUMS "$tarball"
echo "$folder" >>"$GITHUB_PATH"
