name: Set up wasmcmd
description: Downloads a release of wasmcmd, checks its digest, and puts both programs on PATH
inputs:
  version:
    description: The release, such as 0.2.0
    required: true
  sha256:
    description: The SHA-256 of that release's SHA256SUMS file, which pins the tarball of every platform
    required: true
  releases:
    description: The URL under which each release has the folder vVERSION. By default, the releases of this action's repository
    required: false
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/install.sh"'
      env:
        VERSION: ${{ inputs.version }}
        SHA256: ${{ inputs.sha256 }}
        RELEASES: ${{ inputs.releases || format('{0}/{1}/releases/download', github.server_url, github.action_repository) }}
