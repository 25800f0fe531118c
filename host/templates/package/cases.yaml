# `wasmcmd package test` creates, reads back, changes, imports and deletes each of these.
cases:
  - type: Note
    properties: { name: first }
    outputs: { bytes: 5 }
    changes:
      - properties: { text: "Say \"hello\"\nagain" }
        expect: update
      - properties: { name: second }
        expect: replace
