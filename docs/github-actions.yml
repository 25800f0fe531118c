# Plans on a pull request and applies on merge. Copy it to .github/workflows.
#
# The one runner has wasmcmd installed, the policy in /etc/wasmcmd and the state in /var/lib/wasmcmd,
# all out of a pull request's reach. `pull_request_target` runs this file as it is on main, so a
# pull request can't take the policy away; its checkout is only ever read by wasmcmd.
name: infrastructure
on:
  pull_request_target:
  push:
    branches: [main]
permissions:
  contents: read
# A newer run cancels a waiting one of its group, so plans must not share a group with applies.
concurrency: infrastructure-${{ github.event.pull_request.number || 'main' }}
env:
  WASMCMD_POLICY: /etc/wasmcmd/policy.yaml
  WASMCMD_AUDIT: /var/lib/wasmcmd/audit.jsonl
jobs:
  deploy:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          persist-credentials: false
      - run: wasmcmd doctor
      - if: github.event_name == 'pull_request_target'
        run: wasmcmd plan --state /var/lib/wasmcmd/state.json
      - if: github.event_name == 'push'
        run: wasmcmd apply --state /var/lib/wasmcmd/state.json
        # Only merged code gets a credential, and only one that the policy lists in `sandbox.env`.
        env:
          GIT_TOKEN: ${{ secrets.GIT_TOKEN }}
