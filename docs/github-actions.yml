# Plans a pull request, applies on merge, and looks for drift each night. Copy it to .github/workflows.
# docs/ci.md lists the variables and secrets that it needs.
name: infrastructure
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
permissions:
  contents: read
# A newer run cancels a waiting one of its group, so each event and branch has its own.
concurrency: infrastructure-${{ github.event_name }}-${{ github.ref }}
env:
  STATES: ${{ vars.STATES }}
  VERSION: ${{ github.sha }}
  AWS_REGION: ${{ vars.AWS_REGION }}
  WASMCMD_URL: ${{ vars.WASMCMD_URL }}
  WASMCMD_SHA256: ${{ vars.WASMCMD_SHA256 }}
jobs:
  plan:
    # A fork's pull request gets no secrets, and so can't read the state.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    strategy: &each-stack
      fail-fast: false
      matrix: &stacks
        stack: [staging, prod]
    env: &stack
      STACK: ${{ matrix.stack }}
    steps:
      - &checkout
        uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - &prepare
        name: Install wasmcmd, and take the policy from main
        shell: bash
        run: |
          mkdir "$RUNNER_TEMP/wasmcmd"
          git archive origin/main policy | tar -x -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP/wasmcmd"
          curl -fsSL "$WASMCMD_URL" -o release.tar.gz
          echo "$WASMCMD_SHA256  release.tar.gz" | sha256sum --check
          tar -xzf release.tar.gz
          ./wasmcmd doctor
          echo "$PWD" >> "$GITHUB_PATH"
          echo "WASMCMD_POLICY=$RUNNER_TEMP/policy/policy.yaml" >> "$GITHUB_ENV"
      - run: >-
          wasmcmd plan --stack "$STACK" --state "$STATES/$STACK.json" --require-state --var "version=$VERSION"
          --without-secrets --out "plan-$STACK.json" --markdown >> "$GITHUB_STEP_SUMMARY"
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.READ_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.READ_SECRET }}
      - uses: actions/upload-artifact@v4
        with:
          name: plan-${{ matrix.stack }}
          path: plan-${{ matrix.stack }}.json
  apply:
    if: github.event_name == 'push'
    needs: plan
    runs-on: ubuntu-latest
    # One stack after the other, and none after a failure.
    strategy:
      max-parallel: 1
      matrix: *stacks
    env: *stack
    environment: ${{ matrix.stack }}
    steps:
      - *checkout
      - *prepare
      - uses: actions/download-artifact@v4
        with:
          name: plan-${{ matrix.stack }}
      # A cancelled job signals only the step's shell. With `exec` that is wasmcmd, which records and unlocks.
      - run: exec wasmcmd apply --state "$STATES/$STACK.json" --require-state --lock-timeout 10m --plan "plan-$STACK.json"
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.WRITE_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.WRITE_SECRET }}
          WASMCMD_STATE_KEY: ${{ secrets.WASMCMD_STATE_KEY }}
          DEPLOY_TOKEN: ${{ secrets.DEPLOY_TOKEN }}
      # If the store failed, this file is all that knows of the last step.
      - if: failure() || cancelled()
        uses: actions/upload-artifact@v4
        with:
          name: rescued-${{ matrix.stack }}
          path: wasmcmd.rescued-*.json
          if-no-files-found: ignore
  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    strategy: *each-stack
    env: *stack
    environment: ${{ matrix.stack }}
    steps:
      - *checkout
      - *prepare
      - run: >-
          wasmcmd plan --stack "$STACK" --state "$STATES/$STACK.json" --require-state --var "version=$VERSION"
          --refresh --detailed-exitcode --markdown >> "$GITHUB_STEP_SUMMARY"
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.READ_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.READ_SECRET }}
          WASMCMD_STATE_KEY: ${{ secrets.WASMCMD_STATE_KEY }}
          DEPLOY_TOKEN: ${{ secrets.DEPLOY_TOKEN }}
