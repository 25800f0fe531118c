#!/bin/sh
# Deploys confined commands with the wasmcmd on PATH and the team example's plugin.wasm, using nothing else but a shell.
# It adds a name to /etc/hosts, so it is for a container or a chroot.
set -eu
echo '127.0.0.1 named.test' >>/etc/hosts
cat >wasmcmd.yaml <<'END'
resources:
  team:
    create: echo "$ABOUT" > about; touch /refused || true
    update: echo "$ABOUT" > updated
    environment: { SLUG: platform, ABOUT: Builds }
    diff: [{ plugin: plugin.wasm }]
END
wasmcmd doctor
wasmcmd apply
sed -i s/Builds/Tests/ wasmcmd.yaml
wasmcmd apply
[ "$(cat about) $(cat updated)" = "Builds Tests" ]
[ ! -e /refused ]

# Nothing listens there. Only a name that was resolved can be refused.
cat >>wasmcmd.yaml <<'END'
  remote:
    type: remote:Command
    connection: { host: named.test, port: 1, user: anyone, password: unused, dialErrorLimit: 1 }
    create: "true"
END
wasmcmd apply 2>&1 | grep -i 'connection refused'
