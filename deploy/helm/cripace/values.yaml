# A change to state, paused, config, pools or rollout reaches every node within seconds, and restarts no pod.

image:
  # Required: where you pushed the image.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# absent restores every node, whatever its pool says. Without Helm's hooks, set it before you delete the rest.
state: present
# The off switch: no pod is held, and no further kubelet is switched.
paused: false

# The keys of config.toml, such as {pacing: {max_starting: 4}}.
config: {}

# A node belongs to the first pool whose labels it has. The pool's config is merged over the one above.
pools: []
#  - name: batch
#    nodeSelector: {pool: batch}
#    config: {pacing: {rate: 30/min}}
#  - name: gpu
#    nodeSelector: {pool: gpu}
#    state: absent

rollout:
  # Kubelets that are restarted at once, and agents that are upgraded at once.
  maxNodes: 5
  # A kubelet that is not healthy by then is rolled back, and the rollout stops.
  kubeletTimeout: 90s

startupTaint:
  # A taint that new nodes register with. The agent takes it off when the install has ended, well or not.
  key: ""
  timeout: 3m

# Whether control-plane nodes are paced too. A cluster of one node needs this.
controlPlane: false
# These choose where agents run. An agent that is taken off a node leaves cripace there: to remove it, use a pool.
nodeSelector: {}
# In place of the one that controlPlane gives.
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
podAnnotations: {}
# With no limits, since an agent that is killed cannot roll back.
resources:
  requests: {cpu: 10m, memory: 48Mi}

# A URL. By default, the one in the kubelet's kubeconfig.
apiServer: ""

metrics:
  # On the node's address.
  port: 9758

monitoring:
  podMonitor:
    enabled: false
    labels: {}
    interval: 30s
  rules:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
