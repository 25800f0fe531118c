name: gitea
version: 1.0.0
description: Organisations, teams, memberships and webhooks in a Gitea server. It needs curl 7.82 or later, and jq.

config:
  url: { type: url, required: true, onChange: replace, description: "The server, such as https://git.example.com." }
  token: { type: string, required: true, secret: true, description: "An access token with the scope write:organization." }

sandbox:
  network: ["${config.url}"]
  inject:
    CONFIG_TOKEN: { to: ["${config.url}"], requests: ["* /api/v1/orgs/**", "* /api/v1/teams/**"] }

# Each script can call `api`.
x-shell: &shell [sh, -ec, 'api() { sh "$WASMCMD_PACKAGE/api.sh" "$@"; }; eval "$0"']
x-name: &name { type: string, required: true, pattern: '\w[\w.-]*', compare: caseless, onChange: replace }

resources:
  Organization:
    description: An organisation. One that still has repositories can't be deleted.
    interpreter: *shell
    inputs:
      name: *name
      about: { type: string, default: "", description: What it is for. }
      visibility: { type: string, default: private, enum: [public, limited, private] }
    id: name
    create: "api POST orgs '{username: env.INPUT_NAME, description: env.INPUT_ABOUT, visibility: env.INPUT_VISIBILITY}'"
    read: "api GET orgs/$WASMCMD_ID '' '{name, about: .description, visibility}'"
    update: "api PATCH orgs/$WASMCMD_ID '{description: env.INPUT_ABOUT, visibility: env.INPUT_VISIBILITY}'"
    delete: api DELETE orgs/$WASMCMD_ID

  Team:
    description: A team of an organisation. It keeps its members when it is renamed.
    interpreter: *shell
    inputs:
      organization: *name
      name: { <<: *name, onChange: update }
      about: { type: string, default: "", description: What it is for. }
      access: { type: map, items: string, default: { repo.code: read }, description: "`read` or `write`, by unit." }
    outputs:
      teamId: { type: integer, required: true }
    id: teamId
    create: |
      api POST orgs/$INPUT_ORGANIZATION/teams \
        '{name: env.INPUT_NAME, description: env.INPUT_ABOUT, units_map: env.INPUT_ACCESS | fromjson}' \
        '{teamId: .id}' >"$WASMCMD_OUTPUT"
    read: |
      api GET teams/$WASMCMD_ID '' '{teamId: .id, organization: .organization.name, name, about: .description,
        access: .units_map | with_entries(select(.value != "none"))}'
    update: |
      api PATCH teams/$WASMCMD_ID \
        '{name: env.INPUT_NAME, description: env.INPUT_ABOUT, units_map: env.INPUT_ACCESS | fromjson}'
    delete: api DELETE teams/$WASMCMD_ID

  Membership:
    description: A user's place in a team.
    interpreter: *shell
    inputs:
      team: { type: integer, required: true, description: The team's `teamId`. }
      user: *name
    id: [team, user]
    create: api PUT teams/$INPUT_TEAM/members/$INPUT_USER
    read: "api GET teams/$INPUT_TEAM/members/$INPUT_USER '' '{user: .login}'"
    delete: api DELETE teams/$INPUT_TEAM/members/$INPUT_USER

  Webhook:
    description: A webhook of an organisation.
    interpreter: *shell
    inputs:
      organization: *name
      url: { type: url, required: true, description: Where events are sent. }
      events: { type: list, items: string, default: [push], unordered: true }
      active: { type: boolean, default: true }
    outputs:
      hookId: { type: integer, required: true }
    id: [organization, hookId]
    create: |
      api POST orgs/$INPUT_ORGANIZATION/hooks '{type: "gitea", config: {url: env.INPUT_URL, content_type: "json"},
        events: env.INPUT_EVENTS | fromjson, active: env.INPUT_ACTIVE | fromjson}' '{hookId: .id}' >"$WASMCMD_OUTPUT"
    read: "api GET orgs/$INPUT_ORGANIZATION/hooks/$OUTPUT_HOOK_ID '' '{hookId: .id, url: .config.url, events, active}'"
    update: |
      api PATCH orgs/$INPUT_ORGANIZATION/hooks/$OUTPUT_HOOK_ID \
        '{config: {url: env.INPUT_URL}, events: env.INPUT_EVENTS | fromjson, active: env.INPUT_ACTIVE | fromjson}'
    delete: api DELETE orgs/$INPUT_ORGANIZATION/hooks/$OUTPUT_HOOK_ID
