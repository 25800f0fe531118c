resources:
  certificate:
    # Each certificate has its own name, so deleting the old one leaves the new one alone.
    autoName: true
    environment: { DOMAIN: example.test, DAYS: 90 }
    create: |
      set -e
      mkdir -p out
      openssl req -x509 -nodes -newkey ed25519 -subj "/CN=$DOMAIN" -days "$DAYS" \
        -keyout "out/$WASMCMD_NAME.key" -out "out/$WASMCMD_NAME.crt"
      end=$(openssl x509 -noout -enddate -in "out/$WASMCMD_NAME.crt" | cut -d= -f2)
      printf '{"notAfter": "%s"}' "$(date -u -d "$end" +%FT%TZ)" > "$WASMCMD_OUTPUT"
    delete: rm "out/$WASMCMD_NAME.key" "out/$WASMCMD_NAME.crt"
    diff:
      - plugin: plugin.wasm
        settings: { renewDays: 30 }
        allow: { clock: true }
