cases:
  - name: a new description updates in place
    old: { environment: { SLUG: a, ABOUT: one } }
    new: { environment: { SLUG: a, ABOUT: two } }
    expect: { action: update, reason: members stay }
  - name: a new slug replaces
    old: { environment: { SLUG: a, ABOUT: one } }
    new: { environment: { SLUG: b, ABOUT: two } }
    expect: { action: replace, paths: [environment.SLUG] }
