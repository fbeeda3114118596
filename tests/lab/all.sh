#!/usr/bin/env bash
# Runs every test that `cargo test` leaves out, goes on after a failure, and ends with a summary. Needs root, and hours.
#
#   tests/lab/run all            every part
#   tests/lab/run all PART...    only these: versions, test, install, guest, typed, fuzz
#
#   LAB_FUZZ_SECONDS=N   how long each fuzz target runs; 60 by default
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/common.sh"
cd "$here/../.."
logs=${LAB_LOGS:?run this as: tests/lab/run all}
summary=() status=0

# step NAME COMMAND...: runs the command with a folder of logs to itself, and notes how it ended.
step() {
  local began=$SECONDS verdict=passed
  echo "== $1"
  mkdir -p "$logs/$1"
  LAB_LOGS=$logs/$1 "${@:2}" 2>&1 | tee "$logs/$1/output" || verdict=FAILED status=1
  summary+=("$(printf '%-6s %6s s  %s' "$verdict" $((SECONDS - began)) "$1")")
}

# smoke KUBELET CONTAINERD HELM
smoke() { step "smoke-kubelet-$1-containerd-$2-helm-$3" env LAB_KUBELET="$1" LAB_CONTAINERD="$2" LAB_HELM="$3" "$here/run" smoke; }

run_versions() {
  smoke 1.31 1.6 3
  smoke 1.32 2 3
  smoke 1.33 2 4
  smoke 1.34 2 4
}

run_test() { step test "$here/run" test; }
run_install() { step install "$here/run" install; }
run_guest() { step guest "$here/run" guest; }

typed() { "$here/install.sh" protoc && cargo test --locked --features k8s-cri --test daemon typed::; }
run_typed() { step typed typed; }

# fuzz TARGET. No sanitizer is used, since those need nightly Rust.
fuzz() {
  local seeds=()
  [ ! -d "fuzz/seeds/$1" ] || seeds=("fuzz/seeds/$1")
  "$here/install.sh" fuzzer && cp Cargo.lock fuzz/ && mkdir -p "fuzz/corpus/$1" &&
    cargo fuzz run --dev --sanitizer none "$1" "fuzz/corpus/$1" "${seeds[@]}" -- -max_total_time="${LAB_FUZZ_SECONDS:-60}"
}

run_fuzz() {
  for source in fuzz/fuzz_targets/*.rs; do
    target=$(basename "$source" .rs)
    step "fuzz-$target" fuzz "$target"
  done
}

parts=(versions test install guest typed fuzz)
for part in "$@"; do
  [[ " ${parts[*]} " == *" $part "* ]] || { sed -n '2,/^#   LAB_FUZZ/s/^# \?//p' "$0"; exit 2; }
done
[ $# -eq 0 ] || parts=("$@")
need_root
trap 'exit 130' INT TERM

for part in "${parts[@]}"; do "run_$part"; done
printf '\n== Summary; the logs are in %s\n' "$logs"
printf '%s\n' "${summary[@]}" | tee "$logs/summary"
[ $status = 0 ]
