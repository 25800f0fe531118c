cases:
  - name: growing resizes, and a new label relabels
    old: &small { environment: { SIZE_MB: 9, LABEL: a }, updates: &updates { resize: ./resize, relabel: ./relabel } }
    new: &large { environment: { SIZE_MB: 10, LABEL: b }, updates: *updates }
    expect: { action: update, commands: [relabel, resize] }
  - name: shrinking replaces
    old: *large
    new: *small
    expect: { action: replace, reason: can't shrink }
