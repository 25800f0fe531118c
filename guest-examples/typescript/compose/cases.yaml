cases:
  - name: only the service that changed is restarted
    old: &two { texts: { compose.yaml: "{services: {web: {image: a}, db: {image: b}}, volumes: {data: {}}}" } }
    new: { texts: { compose.yaml: "{services: {web: {image: c}, db: {image: b}}, volumes: {data: {}}}" } }
    expect: { action: update, variables: { SERVICES: web } }
  - name: a volume may not go
    old: *two
    new: { texts: { compose.yaml: "services: {web: {image: a}, db: {image: b}}" } }
    expect: { action: refuse, reason: data would be lost }
