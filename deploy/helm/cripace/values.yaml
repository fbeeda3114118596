# A change to state, paused, config, pools or rollout takes effect within seconds, and restarts no agent.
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
  # A kubelet that is not healthy by then is rolled back. k3s and RKE2 get three times as long.
  kubeletTimeout: 90s
  # Restart a kubelet even if that takes a Service's only Ready pods out for a moment, or breaks a disruption budget.
  # Without this, such a node switches at its kubelet's next start. A cluster of one node needs it. The annotation
  # cripace/restart-anyway=true does the same for one Service, namespace or node.
  restartAnyway: false

controller:
  # One is enough, since pacing goes on without it. Of several, one leads. With drain.enabled there are at least two.
  replicas: 1
  nodeSelector: {}
  # It tolerates the start-up taint in any case.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
  resources:
    requests: {cpu: 20m, memory: 64Mi}

spread:
  # Taints nodes whose queues are long, and deletes queued pods that would start much sooner elsewhere.
  enabled: false

drain:
  # Adds a webhook that holds each eviction of a drain until there is room to start the pod's replacement. A busy node for
  # which evictions wait gets a soft taint meanwhile.
  enabled: false
  # One node's drain is held for this long at most. EKS fails an update whose drain takes 15 minutes.
  maxHold: 10m
  # The keys of the taints that mark a drain. A cordon counts as the first. Here and below, * stands for any letters.
  taints: [node.kubernetes.io/unschedulable, karpenter.sh/disrupted, karpenter.sh/disruption]
  # Nothing is held on a node that may be about to vanish, or for a drainer that gives up within minutes.
  urgent:
    nodeLabels:
      - karpenter.sh/capacity-type=spot
      - eks.amazonaws.com/capacityType=SPOT
      - cloud.google.com/gke-spot=true
      - cloud.google.com/gke-preemptible=true
      - kubernetes.azure.com/scalesetpriority=spot
      - machine.openshift.io/interruptible-instance=*
      - node-role.kubernetes.io/spot-worker=*
      - node.kubernetes.io/lifecycle=spot
    nodeTaints:
      - ToBeDeletedByClusterAutoscaler
      - aws-node-termination-handler/*
      - cloud.google.com/impending-node-termination
    users: ["*cluster-autoscaler*", "*node-termination-handler*"]
  # The API server must reach the controller on this port. On private GKE it reaches only this one.
  port: 10250
  # For a pod network that the API server cannot reach, such as an overlay on EKS. It needs another port than the kubelet's.
  hostNetwork: false

fleet:
  # Agents keep each node's state, storms and weights in the cluster, for `kubectl cripace`. false deletes them all.
  enabled: true
  # Every node gets the weights that the others have learned.
  shareWeights: true
  # Every hour, the controller deletes the storms beyond these limits.
  keepDays: 7
  maxStorms: 10000

startupTaint:
  # A taint that new nodes register with. The agent takes it off when the install has ended, well or not.
  # The cluster autoscaler needs a key such as startup-taint.cluster-autoscaler.kubernetes.io/cripace. With Karpenter,
  # list the same key in the NodePool's startupTaints. On AKS, set it with --node-init-taints, and never with --node-taints.
  key: ""
  timeout: 3m

# Whether control-plane and etcd nodes are paced too. A cluster of one node needs this.
controlPlane: false
# These choose where agents run. An agent that is taken off a node leaves cripace there: to remove it, use a pool.
nodeSelector: {}
# This can only narrow the nodes. Fargate and virtual nodes are always left out.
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
# `helm template`. If kubectl or Flux's kustomize-controller creates the Job, it removes nothing.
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
  # With false, the agent listens only on the node's loopback address, for its readiness probe.
  enabled: true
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
