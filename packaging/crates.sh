# shellcheck shell=bash
# What a program is linked with. The script that sources this sets $repo.

# crates PACKAGE TRIPLE. Lists the crates of others that are linked in, as "name version licence".
crates() {
  cargo tree --manifest-path "${repo:?}/Cargo.toml" --locked --package "$1" --target "$2" --edges normal,no-proc-macro \
    --prefix none --no-dedupe --format '{p} {l}' | grep -v '^cripace[ -]' | sort -u
}

# third_party_licences PACKAGE TRIPLE C_LIBRARY
third_party_licences() {
  echo "This program is linked with $3, with Rust's standard library,"
  echo "under MIT or Apache-2.0, and with these crates."
  crates "$1" "$2" | while read -r name release licence; do
    printf '\n======== %s %s: %s\n' "$name" "$release" "$licence"
    find "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${release#v}" -maxdepth 1 -type f \
      -regextype egrep -iregex '.*/(licen[sc]e|copying|notice)[^/]*' -exec cat {} +
  done
}
