#!/usr/bin/env bash
# Builds the first release from this repository's history, as $LAB/released/cripace, unless it is there.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/common.sh"
commit=d208c68 folder=$LAB/released

need_root
[ ! -x "$folder/cripace" ] || exit 0
mkdir -p "$folder/source"
git -C "$here/../.." archive "$commit" | tar --extract --directory "$folder/source"
cargo build --manifest-path "$folder/source/Cargo.toml" --locked --target-dir "$folder/source/target"
mv "$folder/source/target/debug/cripace" "$folder"
rm -rf "$folder/source"
