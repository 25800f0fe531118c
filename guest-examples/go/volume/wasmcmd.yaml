resources:
  data:
    autoName: true
    environment: { SIZE_MB: 2, LABEL: scratch }
    create: |
      mkdir -p "out/$WASMCMD_NAME" && cd "out/$WASMCMD_NAME"
      truncate -s "${SIZE_MB}M" disk && echo "$LABEL" > label
    updates:
      resize: truncate -s "${SIZE_MB}M" "out/$WASMCMD_NAME/disk"
      relabel: echo "$LABEL" > "out/$WASMCMD_NAME/label"
    delete: rm -r "out/$WASMCMD_NAME"
    diff:
      - plugin: plugin.wasm
