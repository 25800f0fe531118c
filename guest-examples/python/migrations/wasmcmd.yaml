# Appending to a file stands in for `psql -f`.
resources:
  schema:
    watch: [db/*.sql]
    create: mkdir -p out && cat db/*.sql > out/applied.sql
    updates:
      migrate: echo "$PLAN_FILES" | while read -r file; do cat "$file" >> out/applied.sql; done
    diff:
      - plugin: plugin.wasm
