defaults:
  diff:
    - plugin: plugin.wasm
resources:
  database:
    create: mkdir -p out && echo "engine $ENGINE" > out/database
    delete: rm out/database
    environment: { ENGINE: 16, PROTECTED: true }
    diff:
      - rules: { environment.ENGINE: delete-then-create }
