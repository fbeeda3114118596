name: Release

# A tag such as v0.1.0 publishes a release. A run by hand builds the binaries and publishes nothing.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # The crates' build scripts run here, where there is no right to publish or sign.
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - name: Check that the tag, the crate and the chart have one version
        if: github.event_name == 'push'
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          tr -d '"' <deploy/helm/cripace/Chart.yaml | grep -Fx "appVersion: ${GITHUB_REF_NAME#v}"
      - run: cargo test --locked
      - run: packaging/build --out built binary deb
      - name: Run what the .deb installs
        run: |
          sudo dpkg --install built/*.deb
          cripace simulate scenarios/drain.toml
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: daemon-${{ matrix.arch }}
          path: built/cripace-*-linux-${{ matrix.arch }}

  plugin:
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-pc-windows-msvc, runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
      # Without this, the program needs a C runtime that not every Windows machine has.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Build kubectl-cripace, and run it
        run: |
          rustup target add "$TARGET"
          cargo run --locked --profile dist --target "$TARGET" --package cripace-fleet --bin kubectl-cripace -- --version
          mkdir -p "plugins/$TARGET"
          cp "target/$TARGET/dist/kubectl-cripace${{ runner.os == 'Windows' && '.exe' || '' }}" "plugins/$TARGET"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: plugin-${{ matrix.target }}
          path: plugins

  publish:
    if: github.event_name == 'push'
    needs: [build, plugin]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
      id-token: write # The signatures' certificate names this workflow and its tag.
    steps:
      - uses: actions/checkout@11d5960a326750d5838078e36cf38b85af677262 # v4.4.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - uses: ./.github/actions/packaging
      - uses: sigstore/cosign-installer@398d4b0eeef1380460a10c8013a76f728fb906ac # v3.9.1
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          pattern: daemon-*
          path: built
          merge-multiple: true
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          pattern: plugin-*
          path: plugins
          merge-multiple: true
      - run: packaging/krew plugins krew "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Log in to GitHub's registry
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          for tool in buildah "helm registry" cosign; do
            $tool login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          done
      - name: Package and push
        run: |
          chmod +x built/* # An artifact keeps no modes.
          packaging/release --out dist --add krew --binary built/*-amd64 --binary built/*-arm64 \
            "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
      - name: Sign the image, the chart and the checksums
        run: |
          xargs cosign sign --yes --recursive <dist/DIGESTS
          cosign sign-blob --yes --bundle dist/SHA256SUMS.bundle dist/SHA256SUMS
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
