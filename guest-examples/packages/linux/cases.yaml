# wasmcmd package test --config connection='{"host": "test.example.com", "user": "admin"}'
config:
  sudo: true
cases:
  - type: User
    properties: { name: wasmcmd-example, home: /run/wasmcmd-example, comment: Jo "O'Brien" é }
    changes:
      - { properties: { shell: /bin/bash, groups: [users, audio] }, expect: update }
      - { properties: { groups: [] }, expect: update }
  - type: File
    properties: { path: /etc/wasmcmd example.conf, content: "first $(line)\n\ttab \\ \"quoted\"\n" }
    changes:
      - { properties: { mode: "0600", owner: wasmcmd-example }, expect: update }
      - properties: { content: "" }
        outputs: { sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 }
      - { properties: { path: /etc/wasmcmd-example.conf }, expect: replace }
  - type: CronEntry
    properties: { name: wasmcmd-example, schedule: "*/5 4 1 1 *", command: "date +%F > /dev/null" }
    changes:
      - { properties: { schedule: "@yearly", user: wasmcmd-example }, expect: update }
