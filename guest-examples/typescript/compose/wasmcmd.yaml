resources:
  services:
    # In real use, leave out each `echo`.
    create: echo docker compose up --detach
    update: echo docker compose up --detach --remove-orphans -- $PLAN_SERVICES
    watchText: [compose.yaml]
    diff:
      - plugin: plugin.wasm
