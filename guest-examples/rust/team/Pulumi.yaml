name: team
runtime: yaml
resources:
  team:
    type: wasmcmd:local:Command
    properties:
      create: ./team.sh create "$SLUG" "$ABOUT"
      update: ./team.sh describe "$SLUG" "$ABOUT"
      delete: ./team.sh delete "$SLUG"
      environment: { SLUG: platform, ABOUT: Runs the build farm }
      diff:
        - plugin: plugin.wasm
