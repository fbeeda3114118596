name: Pull request

# What of .ci/run needs no lab, and a rehearsal of the release. The lab needs Debian, and has only run on cgroup v1.
on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: "0"

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: sudo apt-get update && sudo apt-get install --yes protobuf-compiler
      - name: Install the pinned linters
        run: |
          python3 -m venv "$RUNNER_TEMP/linters"
          "$RUNNER_TEMP/linters/bin/pip" install --requirement .ci/requirements.txt
          echo "$RUNNER_TEMP/linters/bin" >>"$GITHUB_PATH"
      - run: cargo fmt --all --check
      - name: Check the shell scripts
        run: |
          git grep -lE '^(#!.*[/ ](ba)?sh( |$)|# shellcheck shell=)' -- ':!*.md' ':!*.rs' | xargs -d '\n' shellcheck -x
      - run: deploy/helm/manifest --check
      - run: cargo clippy --locked --all-targets --all-features -- -D warnings

  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: cargo test --locked

  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    services:
      registry:
        image: registry:2
        ports: ["5000:5000"]
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - uses: ./.github/actions/packaging
      - run: cargo build --locked
      - run: packaging/release --binary target/debug/cripace --plain-http localhost:5000
