#!/usr/bin/env bash
# released.sh COMMIT: builds that release from this repository's history, as $LAB/released/COMMIT, unless it is there.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/common.sh"
commit=$1 folder=$LAB/released

need_root
[ ! -x "$folder/$commit" ] || exit 0
rm -rf "$folder/source"
mkdir -p "$folder/source"
git -C "$here/../.." archive "$commit" | tar --extract --touch --directory "$folder/source"
cargo build --manifest-path "$folder/source/Cargo.toml" --locked --target-dir "$folder/target"
mv "$folder/target/debug/cripace" "$folder/$commit"
