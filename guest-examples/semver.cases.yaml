# The conformance suite: the semver plugin passes it in every language.
cases:
  - { name: a patch keeps, old: &old { environment: { VERSION: 1.2.3 } }, new: { environment: { VERSION: 1.2.4 } },
      expect: { action: keep, paths: [environment.VERSION], reason: "patch bump: 1.2.3 → 1.2.4" } }
  - { name: a minor version updates, old: *old, new: { environment: { VERSION: 1.10 } },
      expect: { action: update, reason: "minor bump: 1.2.3 → 1.10" } }
  - { name: a major version replaces, old: *old, new: { environment: { VERSION: v2.0.0-rc1 } },
      expect: { action: replace, reason: major bump } }
  - { name: a downgrade replaces, old: *old, new: { environment: { VERSION: 1.2.2 } },
      expect: { action: replace, reason: downgrade } }
  - { name: an unknown replaces, old: *old, new: { environment: { VERSION: { $unknown: true } } },
      expect: { action: replace, reason: not known yet } }
  - { name: so does an unknown map, old: *old, new: { environment: { $unknown: true } }, expect: { action: replace } }
  - { name: no change keeps, old: *old, new: *old, expect: { action: keep, paths: [] } }
  - { name: it speaks for its path only, old: *old, new: { environment: { VERSION: 1.2.4, PORT: 80 } },
      expect: { action: update, paths: [environment.VERSION] } }
  - { name: a removed version gets the default, old: *old, new: {}, expect: { action: update, paths: [] } }
  - name: another path, in Unicode
    settings: { note: { path: decoy }, path: 'environment["版本 🦀"]' }
    old: { environment: { 版本 🦀: 1.0.0 } }
    new: { environment: { 版本 🦀: 2.0.0 } }
    expect: { action: replace, paths: ['environment["版本 🦀"]'] }
  - { name: a secret is hidden, old: *old, new: &secret { environment: { VERSION: { $secret: 2.0.0 } } },
      expect: { error: "allow `secrets`" } }
  - { name: unless it is allowed, allow: { secrets: true }, old: *old, new: *secret,
      expect: { action: replace, reason: "1.2.3 → [secret]" } }
  - { name: an error fails the diff, old: *old, new: { environment: { VERSION: naïve 🦀 } },
      expect: { error: "not a version: naïve 🦀" } }
