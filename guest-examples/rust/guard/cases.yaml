cases:
  - name: a protected resource is not replaced, even as its mark is dropped
    asDefault: true
    old: { triggers: [1], environment: { PROTECTED: true } }
    new: { triggers: [2] }
    expect: { action: refuse, reason: is protected }
  - name: it may still be updated
    asDefault: true
    old: { environment: { PROTECTED: true, SIZE: 1 } }
    new: { environment: { PROTECTED: true, SIZE: 2 } }
    expect: { action: update }
  - name: others are replaced
    asDefault: true
    old: { triggers: [1] }
    new: { triggers: [2] }
    expect: { action: replace }
