cases:
  - name: a new file is applied by name
    old: &old { files: { db/1.sql: aaa } }
    new: &new { files: { db/1.sql: aaa, db/2.sql: bbb }, updates: { migrate: ./migrate } }
    expect: { action: update, commands: [migrate], variables: { FILES: db/2.sql } }
  - name: an edited one is refused
    old: *old
    new: { files: { db/1.sql: ccc } }
    expect: { action: refuse, reason: was edited }
  - name: so is a removed one
    old: *new
    new: *old
    expect: { action: refuse, reason: "db/2.sql has already run, and was removed" }
