version: 1
rollout: {maxNodes: 5, kubeletTimeout: 90s}
config:
  pacing:
    rate: 2/s
pools:
  - name: jvm
    nodeSelector: {pool: jvm}
    state: present
    config:
      pacing: {max_starting: 4}
