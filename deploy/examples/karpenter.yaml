# EKS nodes on Amazon Linux 2023 that are paced from their first pod.
# Fill in the cluster's name, the nodes' role, the URL and version of a release, and its binaries' checksums from SHA256SUMS.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: paced
spec:
  role: NODE_ROLE
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: CLUSTER_NAME}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: CLUSTER_NAME}
  # This runs before nodeadm starts containerd and the kubelet. If it fails, the node joins unpaced.
  userData: |
    #!/bin/bash
    case $(uname -m) in
      x86_64) arch=amd64 sha256=AMD64_SHA256 ;;
      aarch64) arch=arm64 sha256=ARM64_SHA256 ;;
    esac
    url=RELEASE_URL/cripace-VERSION-linux-$arch file=/var/tmp/cripace
    curl --fail --silent --show-error --location --max-time 60 --output "$file" "$url" &&
      echo "$sha256  $file" | sha256sum --check &&
      chmod +x "$file" &&
      "$file" install --before-kubelet
    rm -f "$file"
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: paced
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: paced}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
      # Optional: pods wait until the agent has brought the chart's settings, the off switch among them.
      # Give the chart the same key as startupTaint.key, or nothing takes the taint off. The cluster autoscaler ignores
      # a key with this prefix too, so one value serves both.
      # startupTaints:
      #   - {key: startup-taint.cluster-autoscaler.kubernetes.io/cripace, effect: NoSchedule}
