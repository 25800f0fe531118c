# `wasmcmd plugin test` runs each case through the real decider.
cases:
  - name: a new name replaces
    old: { environment: { NAME: red, SIZE: 1 } }
    new: { environment: { NAME: blue, SIZE: 1 } }
    expect: { action: replace, paths: [environment.NAME], reason: renamed }
  - name: a name that isn't known yet is the worst case
    old: { environment: { NAME: red } }
    new: { environment: { NAME: { $unknown: true } } }
    expect: { action: replace }
  - name: anything else gets the default
    old: { environment: { NAME: red, SIZE: 1 } }
    new: { environment: { NAME: red, SIZE: 2 } }
    expect: { action: update }
  - name: no change, nothing to do
    old: { environment: { NAME: red } }
    new: { environment: { NAME: red } }
    expect: { action: keep }
  - name: an edited file is an update
    # A resource's `watchText` gives the plugin both texts of a file.
    old: { texts: { app.conf: "port = 80" } }
    new: { texts: { app.conf: "port = 8080" } }
    # With `allow.read`, it can also open files. A case holds its own.
    allow: { read: [conf] }
    files: { conf/limits.txt: "ports = 1-9999" }
    expect: { action: update }
