name: Packaging
description: Installs what packaging/release needs and GitHub's runners lack
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install --yes --no-install-recommends buildah qemu-user
    - uses: anchore/sbom-action/download-syft@v0
