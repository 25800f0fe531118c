# Plans a merge request, applies on merge, and looks for drift on a schedule. Copy it to .gitlab-ci.yml.
# docs/ci.md lists the variables that it needs.
default:
  image: buildpack-deps:stable-scm
  before_script:
    - tools=$(mktemp -d)
    - curl -fsSL "$WASMCMD_URL" -o "$tools/release.tar.gz"
    - echo "$WASMCMD_SHA256  $tools/release.tar.gz" | sha256sum --check
    - tar -xzf "$tools/release.tar.gz" -C "$tools"
    # The policy comes from the default branch, and never from the merge request.
    - git fetch origin "$CI_DEFAULT_BRANCH"
    - git archive FETCH_HEAD policy | tar -x -C "$tools"
    - export PATH="$PATH:$tools" WASMCMD_POLICY="$tools/policy/policy.yaml"
    - wasmcmd doctor

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: &merged $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables: &reader
    AWS_ACCESS_KEY_ID: $READ_KEY_ID
    AWS_SECRET_ACCESS_KEY: $READ_SECRET
  script:
    - rm -f plan.md
    - wasmcmd plan --state "$STATE" --require-state --without-secrets --out plan.json --markdown > plan.md
  artifacts:
    when: always
    expose_as: plan
    paths: [plan.md, plan.json]

apply:
  rules:
    - if: *merged
  needs: [plan]
  environment: { name: production }
  resource_group: production
  variables:
    AWS_ACCESS_KEY_ID: $WRITE_KEY_ID
    AWS_SECRET_ACCESS_KEY: $WRITE_SECRET
  script:
    # Under their own names they would be ordinary variables.
    - unset WRITE_KEY_ID WRITE_SECRET
    - wasmcmd apply --state "$STATE" --require-state --plan plan.json
  # If the store failed, this file is all that knows of the last step.
  artifacts:
    when: on_failure
    paths: [wasmcmd.rescued-*.json]

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  environment: { name: production, action: verify }
  variables: *reader
  script:
    - unset WRITE_KEY_ID WRITE_SECRET
    - wasmcmd plan --state "$STATE" --require-state --refresh --detailed-exitcode
