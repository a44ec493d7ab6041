# Copy this to .github/workflows. See docs/pipelines.md.
name: Nightly

on:
  schedule:
  - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs on one machine would want the same addresses.
concurrency: bootproof

defaults:
  run:
    # Naming it turns on pipefail.
    shell: bash

jobs:
  nightly:
    runs-on: ${{ vars.BOOTPROOF_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 330
    env:
      # A runner of your own has the whole stack. GitHub's has room for the boot and BMC scenarios only.
      BOOTPROOF_CONFIG: >-
        ${{ vars.BOOTPROOF_RUNNER && (vars.BOOTPROOF_CONFIG || 'fixtures/configs/kind-full.yaml')
        || 'fixtures/configs/kind-small.yaml' }}
      BOOTPROOF_REQUIRE: ${{ vars.BOOTPROOF_RUNNER && 'conformant' || 'partial' }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - name: Build
      run: |
        rustup toolchain install 1.95 --profile minimal
        cargo +1.95 install --locked --path cli --root "$RUNNER_TEMP/bootproof"
        echo "$RUNNER_TEMP/bootproof/bin" >>"$GITHUB_PATH"
    - name: Run
      id: run
      timeout-minutes: 240
      # With exec, a cancellation reaches bootproof.
      run: |
        mkdir -p "$RUNNER_TEMP/state"
        exec bootproof run --state "$RUNNER_TEMP/state" --out results --deadline 3h --retries 1
    - name: Upload the reports
      if: always()
      uses: actions/upload-artifact@v4
      with:
        name: reports
        path: results
    - name: Remove the cluster
      if: always() && steps.run.outcome != 'skipped'
      run: exec bootproof down --state "$RUNNER_TEMP/state"
