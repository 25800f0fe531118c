# The server needs a user `alice`: wasmcmd package test --config url=http://127.0.0.1:3000
config:
  token: { $secretEnv: GITEA_TOKEN }
cases:
  - type: Organization
    properties: { name: Test-Acme }
    changes:
      - { properties: { about: 'Makes "things"; $HOME', visibility: limited }, expect: update }
      - { properties: { name: test-acme }, expect: keep }
  - type: Team
    properties: { organization: test-acme, name: Platform }
    changes:
      - { properties: { name: infra, access: { repo.code: write, repo.issues: read } }, expect: update }
  - type: Membership
    properties: { team: { $output: team.teamId }, user: ALICE }
  - type: Webhook
    properties: { organization: test-acme, url: "https://ci.example.com/hook" }
    changes:
      - { properties: { events: [release, push, create], active: false }, expect: update }
      - { properties: { events: [create, push, release] }, expect: keep }
