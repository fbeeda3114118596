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
      - uses: actions/checkout@v4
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
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: built/cripace-*-linux-${{ matrix.arch }}

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
      id-token: write # The signatures' certificate names this workflow and its tag.
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - uses: ./.github/actions/packaging
      - uses: sigstore/cosign-installer@v3
      - uses: actions/download-artifact@v4
        with:
          path: built
          merge-multiple: true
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
          packaging/release --out dist --binary built/*-amd64 --binary built/*-arm64 "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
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
