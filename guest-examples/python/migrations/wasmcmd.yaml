resources:
  schema:
    watch: [db/*.sql]
    create: python3 migrate.py
    updates:
      migrate: python3 migrate.py # the plugin's plan gives it PLAN_FILES
    diff:
      - plugin: plugin.wasm
