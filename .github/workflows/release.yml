name: Release

# A tag such as v0.1.0 publishes a release. A run by hand builds the packages and publishes nothing.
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
      - name: Install the tools
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          rustup default "$rust"
          sudo apt-get update
          sudo apt-get install --yes buildah
      - name: Check that the tag, the crate and the chart have one version
        if: github.event_name == 'push'
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          tr -d '"' <deploy/helm/cripace/Chart.yaml | grep -Fx "appVersion: ${GITHUB_REF_NAME#v}"
      - run: cargo test --locked
      - run: packaging/build --out dist
      - name: Run what the .deb installs
        run: |
          sudo dpkg --install dist/*.deb
          cripace simulate scenarios/drain.toml
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Push one image for both architectures to this repository's registry
        run: |
          buildah manifest create release
          for archive in dist/*.oci.tar; do buildah manifest add release "oci-archive:$archive"; done
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest push --all release "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
      - name: Publish the packages and the chart
        run: |
          helm package deploy/helm/cripace --destination dist
          (cd dist && sums=$(sha256sum -- *) && echo "$sums" >SHA256SUMS)
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
