cases:
  - name: an expiring certificate is replaced, with no change
    allow: { clock: true }
    outputs: { result: { notAfter: "2001-01-01T00:00:00Z" } }
    expect: { action: replace, reason: it expires in }
  - name: a young one stays
    allow: { clock: true }
    outputs: &young { result: { notAfter: "2999-01-01T00:00:00Z" } }
    expect: { action: keep }
  - name: it won't guess without the clock
    outputs: *young
    expect: { error: the clock is frozen }
