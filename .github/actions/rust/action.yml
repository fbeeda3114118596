name: Rust
description: Installs the oldest Rust that Cargo.toml allows
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        rust=$(sed -n 's/^rust-version = "\(.*\)".*/\1/p' Cargo.toml)
        rustup toolchain install "$rust" --profile minimal --component clippy,rustfmt
        rustup default "$rust"
