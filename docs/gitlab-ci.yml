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
  parallel: &stacks
    matrix:
      - STACK: [staging, prod]
  variables: &reader
    AWS_ACCESS_KEY_ID: $READ_KEY_ID
    AWS_SECRET_ACCESS_KEY: $READ_SECRET
  script:
    - rm -f "plan-$STACK.md"
    - >-
      wasmcmd plan --stack "$STACK" --state "$STATES/$STACK.json" --require-state --var "version=$CI_COMMIT_SHA"
      --without-secrets --out "plan-$STACK.json" --markdown > "plan-$STACK.md"
  artifacts:
    when: always
    paths: [plan-$STACK.md, plan-$STACK.json]

apply:
  rules:
    - if: *merged
  needs: [plan]
  parallel: *stacks
  environment: { name: $STACK }
  resource_group: $STACK
  variables:
    AWS_ACCESS_KEY_ID: $WRITE_KEY_ID
    AWS_SECRET_ACCESS_KEY: $WRITE_SECRET
  script:
    # Under their own names they would be ordinary variables.
    - unset WRITE_KEY_ID WRITE_SECRET
    # With `exec`, the signal of a cancelled job reaches wasmcmd, which records and unlocks.
    - exec wasmcmd apply --state "$STATES/$STACK.json" --require-state --lock-timeout 10m --plan "plan-$STACK.json"
  # If the store failed, this file is all that knows of the last step.
  artifacts:
    when: on_failure
    paths: [wasmcmd.rescued-*.json]

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  parallel: *stacks
  environment: { name: $STACK, action: verify }
  variables: *reader
  script:
    - unset WRITE_KEY_ID WRITE_SECRET
    - >-
      wasmcmd plan --stack "$STACK" --state "$STATES/$STACK.json" --require-state --var "version=$CI_COMMIT_SHA"
      --refresh --detailed-exitcode
