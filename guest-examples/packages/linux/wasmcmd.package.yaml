name: linux
version: 1.0.0
description: Users, files and cron entries on a Linux host. Configure `connection`, and `sudo` unless that is root's.
runsOn: remote

resources:
  User:
    description: An account. Deleting it leaves its home.
    inputs:
      name: { type: string, required: true, onChange: replace, description: Its login. }
      shell: { type: string, default: /bin/sh, description: Its login shell. }
      comment: { type: string, default: "", description: Its full name. }
      home: { type: string, description: "Its home, which is made if it is missing. By default the system chooses." }
      groups:
        type: list
        items: string
        unordered: true
        description: All its groups but its own. Without this, they are left alone.
    outputs:
      uid: { type: integer, required: true, stable: true, description: Its number. }
    id: name
    # useradd rewrites files all over /etc, and gives a home away, which no sandbox allows.
    sandbox: { enabled: false }
    create: sh "$WASMCMD_PACKAGE/user.sh" create
    read: sh "$WASMCMD_PACKAGE/user.sh" read
    update: sh "$WASMCMD_PACKAGE/user.sh" update
    delete: sh "$WASMCMD_PACKAGE/user.sh" delete

  File:
    description: A text file, in a folder that exists.
    inputs:
      path: { type: string, required: true, onChange: replace, description: Its absolute path. }
      content: { type: string, required: true, description: All that it holds. }
      mode: { type: string, default: "0644", description: "Its permissions, in four octal digits." }
      owner: { type: string, description: The user that owns it. By default the one that writes it. }
    outputs:
      sha256: { type: string, required: true, description: The digest of its content. }
    id: path
    # A sandbox lets nobody give a file away.
    sandbox: { enabled: false }
    create: sh "$WASMCMD_PACKAGE/file.sh" create
    read: sh "$WASMCMD_PACKAGE/file.sh" read
    update: sh "$WASMCMD_PACKAGE/file.sh" update
    delete: sh "$WASMCMD_PACKAGE/file.sh" delete

  CronEntry:
    description: A job in /etc/cron.d.
    inputs:
      name: { type: string, required: true, onChange: replace, description: "Its file's name, in letters, digits, - and _." }
      schedule: { type: string, required: true, description: "Five fields, or a word such as @daily." }
      user: { type: string, default: root, description: Who runs it. }
      command: { type: string, required: true, description: One line for sh. }
    id: name
    sandbox: { write: [/etc/cron.d] }
    create: sh "$WASMCMD_PACKAGE/cron.sh" create
    read: sh "$WASMCMD_PACKAGE/cron.sh" read
    update: sh "$WASMCMD_PACKAGE/cron.sh" update
    delete: sh "$WASMCMD_PACKAGE/cron.sh" delete
