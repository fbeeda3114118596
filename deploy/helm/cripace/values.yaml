# A change to state, paused, config, pools or rollout reaches every node within seconds, and restarts no pod.
#
# The agents are privileged. Where Pod Security is enforced, no agent is created until the namespace has the label
# pod-security.kubernetes.io/enforce=privileged.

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
# No pod is held, and no further kubelet is switched. This needs the agents, and `kubectl cripace pause` does not.
paused: false

# The keys of config.toml, such as {pacing: {max_starting: 4}}.
config: {}

# A node belongs to the first pool whose labels it has. The pool's config is merged over the one above.
pools: []
#  - name: batch
#    nodeSelector: {pool: batch}
#    config: {pacing: {rate: 30/min}}
#    paused: true
#  - name: gpu
#    nodeSelector: {pool: gpu}
#    state: absent

rollout:
  # Kubelets that are restarted at once, and agents that are upgraded at once.
  maxNodes: 5
  # A kubelet that is not healthy by then is rolled back.
  kubeletTimeout: 90s

fleet:
  # Agents keep each node's state, storms and weights in the cluster, for `kubectl cripace`. false deletes them all.
  enabled: true
  # An hourly CronJob deletes the storms beyond these limits.
  keepDays: 7
  maxStorms: 10000

startupTaint:
  # A taint that new nodes register with. The agent takes it off when the install has ended, well or not.
  key: ""
  timeout: 3m

# Whether control-plane nodes are paced too. A cluster of one node needs this.
controlPlane: false
# These choose where agents run. An agent that is taken off a node leaves cripace there: to remove it, use a pool.
nodeSelector: {}
# In place of the one that controlPlane gives. Fargate and virtual nodes are left out in any case.
affinity: {}
tolerations:
  - operator: Exists
# A system-* class comes with the ResourceQuota without which GKE refuses it.
priorityClassName: system-node-critical
podAnnotations: {}
# With no limits, since an agent that is killed cannot roll back.
resources:
  requests: {cpu: 10m, memory: 48Mi}

# The pre-delete Job that restores the nodes. auto renders it for Helm, Flux and Argo CD, and not for a bare
# `helm template`. Set false if kubectl applies what was rendered with a cluster's list of APIs: it would run the Job.
removalHook: auto

openshift:
  machineConfig:
    # Adds cripace's drop-in to kubelet.service. Turning it on or off, and uninstalling, reboots the pools' nodes.
    enabled: false
    # A MachineConfig for each. A custom pool takes worker's too, as a rule.
    roles: [worker]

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
