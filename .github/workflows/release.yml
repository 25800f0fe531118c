# Builds and tests each platform's tarball. For a tag such as v0.2.0, it then publishes them as a release.
name: release
on:
  push:
    tags: [v*]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  tarball:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/tools/pulumi/go.mod
          cache: false
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Let the test make a root of its own
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test-dist
      - name: Deploy on Alpine and on an old distribution
        if: runner.os == 'Linux'
        run: |
          mkdir "$RUNNER_TEMP/files"
          tar -xzf target/dist/*.tar.gz -C "$RUNNER_TEMP/files"
          "$RUNNER_TEMP/files/wasmcmd" plugin build guest-examples/rust/team --output "$RUNNER_TEMP/files/plugin.wasm"
          cp tests/install/deploy_anywhere.sh "$RUNNER_TEMP/files"
          for image in alpine:3 centos:7; do
            docker run --rm --volume "$RUNNER_TEMP/files:/usr/local/bin:ro" --workdir /project "$image" \
              sh -c 'cp /usr/local/bin/plugin.wasm . && deploy_anywhere.sh'
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*gz
  install-from-source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/tools/pulumi/go.mod
          cache: false
      - run: make build test-install PROFILE=dev
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo install --locked cargo-audit
      # No version of `rsa` is free of this timing channel. docs/threat-model.md says whom it affects.
      - run: git ls-files '*Cargo.lock' | xargs -n 1 cargo audit --ignore RUSTSEC-2023-0071 --file
  publish:
    if: github.ref_type == 'tag'
    needs: [tarball, install-from-source, advisories]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *gz >SHA256SUMS
          notes="For the setup action, sha256 is $(sha256sum <SHA256SUMS | cut -d ' ' -f 1)."
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "$notes" -- *gz SHA256SUMS
