name: Lab

# Every test that .ci/run leaves out. GitHub's own runners cannot run it, since they are Ubuntu on cgroup v2.
#
# It needs a self-hosted runner with the label `cripace-lab`: Debian 12 on amd64, booted with
# systemd.unified_cgroup_hierarchy=0, with rustup and micromamba. The job runs as root and installs packages, so the
# machine should do nothing else. Set the repository variable LAB_RUNNER to `true` once there is one; until then the
# job is skipped.
on:
  schedule:
    - cron: "17 2 * * 0"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: lab

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: "0"

jobs:
  all:
    if: vars.LAB_RUNNER == 'true'
    runs-on: [self-hosted, linux, x64, cripace-lab]
    timeout-minutes: 480
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          # The upgrade tests build the first release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: tests/lab/run all
      - name: Take down what a cancelled run left
        if: always()
        run: tests/lab/node.sh down
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        if: always()
        with:
          name: lab-logs
          path: |
            target/lab/logs
            fuzz/artifacts
