# `wasmcmd schema package` prints a JSON Schema, from which an editor completes this file.
name: PACKAGE-NAME
version: 0.1.0
description: Notes, each a file in a folder.

config:
  folder: { type: string, default: ".", onChange: replace, description: The folder of the notes. It must exist. }

# The scripts may touch nothing else, not even the project.
sandbox:
  write: ["${config.folder}"]

resources:
  Note:
    description: A line of text in a file.
    inputs:
      name: { type: string, required: true, onChange: replace, description: "The file's name, without .txt." }
      text: { type: string, default: Hello, description: What it says. }
    outputs:
      bytes: { type: integer, required: true, description: The file's size. }
    id: name
    create: sh "$WASMCMD_PACKAGE/note.sh" create
    read: sh "$WASMCMD_PACKAGE/note.sh" read
    update: sh "$WASMCMD_PACKAGE/note.sh" update
    delete: sh "$WASMCMD_PACKAGE/note.sh" delete
