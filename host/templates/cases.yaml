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
