#cloud-config
# A kubeadm node that is paced from its first pod. The image has containerd, kubeadm and the kubelet.
# Fill in the URL of a release's cripace-VERSION-linux-ARCH, its checksum from SHA256SUMS, and the arguments of `kubeadm join`.
write_files:
  # Optional. It counts until the agent brings the chart's settings.
  - path: /etc/cripace/config.toml
    content: |
      [pacing]
      max_starting = "auto"
runcmd:
  # If any of this fails, the node joins unpaced, and the agent installs cripace later.
  - |
    url=BINARY_URL sha256=BINARY_SHA256 file=/var/tmp/cripace
    curl --fail --silent --show-error --location --max-time 60 --output "$file" "$url" &&
      echo "$sha256  $file" | sha256sum --check &&
      chmod +x "$file" &&
      "$file" install --before-kubelet
    rm -f "$file"
  - kubeadm join JOIN_ARGUMENTS
