# Generated from the Helm chart by deploy/helm/manifest. Replace the image with the one that you pushed.
# To uninstall, set state to "absent" and wait for the nodes before you delete this: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: cripace
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# GKE admits a pod of a system priority class only where a quota has that class in its scope. This one sets no limit,
# so it needs no status, and refuses no pod.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cripace-controller
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
---
# The agents watch this. It is not mounted, so a change restarts nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
data:
  state: "present"
  paused: "false"
  settings.yaml: |
    version: 1
    config: {}
    pools: []
    rollout:
      kubeletTimeout: 90s
      maxNodes: 5
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: pacednodes.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: PacedNode
    listKind: PacedNodeList
    plural: pacednodes
    singular: pacednode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.waiting
      name: Waiting
      type: integer
    - jsonPath: .spec.updated
      name: Updated
      type: date
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: How cripace stands on one node.
        properties:
          spec:
            description: How a node stands. It has the node's name, and goes with its
              Node.
            properties:
              back_of_queue:
                description: The UIDs of the last pods in the queue that have no sandbox
                  yet. The last comes first.
                items:
                  maxLength: 36
                  type: string
                maxItems: 32
                type: array
              mode:
                description: '`enforce`, `observe` or `paused`, or empty if the daemon
                  does not answer.'
                maxLength: 32
                type: string
              node:
                maxLength: 253
                type: string
              paused_by:
                description: 'Which switches besides the Node''s annotation keep it
                  paused: `settings`, `command` or both.'
                items:
                  maxLength: 32
                  type: string
                maxItems: 2
                type: array
              pool:
                maxLength: 253
                type: string
              queue:
                description: Its waiting and starting pods. It is empty if there are
                  none.
                format: byte
                maxLength: 16384
                type: string
              queue_seconds:
                description: How long the last pod in the queue is expected to wait.
                maximum: 1000000000
                minimum: 0
                type: integer
              reason:
                description: Why the node is not well, or what needs a look.
                maxLength: 512
                type: string
              room_millicores:
                description: |-
                  The thousandths of a core that other work leaves to starting pods, or 0 if that is not known. A change in this
                  alone is not written.
                maximum: 1000000000
                minimum: 0
                type: integer
              starting:
                maximum: 1000000000
                minimum: 0
                type: integer
              state:
                description: As in the label `cripace/state`.
                maxLength: 32
                type: string
              unwatched:
                description: It cannot watch its pods, so it counts no kills.
                type: boolean
              updated:
                format: date-time
                maxLength: 32
                type: string
              version:
                maxLength: 32
                type: string
              waiting:
                maximum: 1000000000
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: storms.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: Storm
    listKind: StormList
    plural: storms
    singular: storm
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.pods
      name: Pods
      type: integer
    - jsonPath: .spec.probe_kills
      name: Kills
      type: integer
    - description: In seconds.
      jsonPath: .spec.longest_wait_seconds
      name: Longest-Wait
      type: number
    - jsonPath: .spec.ongoing
      name: Ongoing
      type: boolean
    - jsonPath: .spec.began
      name: Began
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Many pods that started at once on one node.
        properties:
          spec:
            description: One of a node's storms. It is named after the node and a place
              from 0, which a later storm takes over.
            properties:
              began:
                format: date-time
                maxLength: 32
                type: string
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
              held:
                maximum: 1000000000
                minimum: 0
                type: integer
              longest_wait_seconds:
                maximum: 1000000000
                minimum: 0
                type: number
              mode:
                maxLength: 32
                type: string
              node:
                maxLength: 253
                type: string
              ongoing:
                type: boolean
              pods:
                maximum: 1000000000
                minimum: 0
                type: integer
              pool:
                maxLength: 253
                type: string
              probe_kills:
                maximum: 1000000000
                minimum: 0
                type: integer
              restarts:
                maximum: 1000000000
                minimum: 0
                type: integer
              seconds:
                maximum: 1000000000
                minimum: 0
                type: number
              state:
                description: The node's state when this was written.
                maxLength: 32
                type: string
              unwatched:
                description: The pod watch was down for some of it, so there may have
                  been more kills.
                type: boolean
              up:
                maximum: 1000000000
                minimum: 0
                type: integer
              would_hold:
                properties:
                  disk:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  in_flight:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  namespace:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  probes:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  runtime:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  slots:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  tokens:
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: nodeweights.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: NodeWeights
    listKind: NodeWeightsList
    plural: nodeweights
    singular: nodeweights
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: What one node has learned that its workloads cost to start.
        properties:
          spec:
            description: What a node has learned. It has the node's name, and goes with
              its Node.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: fleetweights.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: FleetWeights
    listKind: FleetWeightsList
    plural: fleetweights
    singular: fleetweights
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One part of what all nodes have learned that workloads cost to
          start.
        properties:
          spec:
            description: One part of what the whole fleet has learned. The controller
              writes these, and every agent watches them.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: podmoves.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: PodMoves
    listKind: PodMovesList
    plural: podmoves
    singular: podmoves
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Queued pods that were deleted so that they would start sooner on
          other nodes.
        properties:
          spec:
            description: Some of the pods that the controller has moved. It is named
              after a place, which later moves take over.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: helddrains.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: HeldDrain
    listKind: HeldDrainList
    plural: helddrains
    singular: helddrain
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.pods
      name: Held
      type: integer
    - jsonPath: .spec.waiting
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A drain whose evictions were held until there was room to start
          the replacements.
        properties:
          spec:
            description: A drain in which the controller has held evictions. It is named
              after the time at which that began, and the node.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
              node:
                maxLength: 253
                type: string
              pods:
                description: The pods that have been held, and those among them that
                  still are.
                maximum: 1000000000
                minimum: 0
                type: integer
              waiting:
                maximum: 1000000000
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: workloadoutages.fleet.cripace
spec:
  group: fleet.cripace
  names:
    kind: WorkloadOutages
    listKind: WorkloadOutagesList
    plural: workloadoutages
    singular: workloadoutages
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Times at which workloads had no Ready pod.
        properties:
          spec:
            description: Some of the times at which workloads had no Ready pod. It is
              named after a place, which later ones take over.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods, services, namespaces], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [fleet.cripace], resources: [storms, helddrains], verbs: [list, delete]}
  - {apiGroups: [fleet.cripace], resources: [workloadoutages], verbs: [list, create, patch]}
  - {apiGroups: [fleet.cripace], resources: [nodeweights], verbs: [list, watch]}
  - {apiGroups: [fleet.cripace], resources: [fleetweights], verbs: [list, watch, create, patch]}
---
# Part of the built-in role view. With it, kubectl cripace answers for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cripace-view
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [fleet.cripace], resources: [pacednodes, storms, nodeweights, fleetweights, podmoves, helddrains, workloadoutages], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, nodes], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [fleet.cripace], resources: [pacednodes, storms, nodeweights], verbs: [get, create, patch]}
  - {apiGroups: [fleet.cripace], resources: [fleetweights], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cripace-controller}
subjects:
  - {kind: ServiceAccount, name: cripace-controller, namespace: "cripace"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cripace}
subjects:
  - {kind: ServiceAccount, name: cripace, namespace: "cripace"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cripace-controller
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # The Lease is deleted with the Deployment.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [cripace-controller], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
  # An agent gives its node's state in a label of its own pod, and asks for a turn in an annotation.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  # A new node takes no turn, and looks here whether its pool is halted.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cripace-controller
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cripace-controller}
subjects:
  - {kind: ServiceAccount, name: cripace-controller, namespace: "cripace"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cripace}
subjects:
  - {kind: ServiceAccount, name: cripace, namespace: "cripace"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cripace
      app.kubernetes.io/component: agent
  # An agent is ready once its version works on its node, so an update stops at a version that does not.
  minReadySeconds: 5
  updateStrategy:
    rollingUpdate: {maxUnavailable: 5}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cripace
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: cripace
      # A new node may have no pod network, kube-proxy or cluster DNS yet.
      hostNetwork: true
      dnsPolicy: Default
      # The way to the node's files and systemd is the mount namespace of its first process.
      hostPID: true
      priorityClassName: "system-node-critical"
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: DoesNotExist
              - key: node-role.kubernetes.io/etcd
                operator: DoesNotExist
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      tolerations:
        - operator: Exists
      # An agent stops at once, unless it has a switch to finish or to roll back.
      terminationGracePeriodSeconds: 600
      containers:
        - name: agent
          image: "localhost/cripace:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: CRIPACE_IN_POD, value: "true"}
            - {name: NODE_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.hostIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
          command: [cripace, agent]
          args:
            - --node-name=$(NODE_NAME)
            - --pod-name=$(POD_NAME)
            - --address=$(NODE_IP)
            - --port=9758
            - --records
            - --share-weights
          ports:
            - {name: metrics, containerPort: 9758}
          readinessProbe:
            httpGet: {path: /readyz, port: 9758}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cripace-controller
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
    app.kubernetes.io/component: controller
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: cripace
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cripace
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: cripace-controller
      dnsPolicy: Default
      priorityClassName: "system-node-critical"
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 60
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 60
      containers:
        - name: controller
          image: "localhost/cripace:0.2.0"
          imagePullPolicy: IfNotPresent
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
          command: [cripace, controller]
          args:
            - --pod-name=$(POD_NAME)
            - --address=$(POD_IP)
            - --records
            - --keep-days=7
            - --max-storms=10000
            - --share-weights
          ports:
            - {name: metrics, containerPort: 9759}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "cripace"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changed
      expression: >-
        (variables.new.map(key, key) + variables.old.map(key, key))
          .filter(key, !(key in ['metadata', 'spec']) && variables.new[?key] != variables.old[?key]) +
        (variables.new.?metadata.orValue({}).map(key, key) + variables.old.?metadata.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?metadata[?key] != variables.old.?metadata[?key])
          .map(key, 'metadata.' + key) +
        (variables.new.?spec.orValue({}).map(key, key) + variables.old.?spec.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?spec[?key] != variables.old.?spec[?key])
          .map(key, 'spec.' + key)
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: an agent may write only its own pod
      expression: "object.metadata.name == variables.pod"
      reason: Forbidden
    - message: an agent may change only the label cripace/state and the annotation cripace/request
      expression: "variables.changed.all(field, field in ['metadata.labels', 'metadata.annotations']) && [object, oldObject].all(side, side.metadata.?labels.orValue({}).all(key, key == 'cripace/state' || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) && side.metadata.?annotations.orValue({}).all(key, key == 'cripace/request' || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])) && size(object.metadata.?annotations[?'cripace/request'].orValue('')) <= 4096"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [nodes]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changed
      expression: >-
        (variables.new.map(key, key) + variables.old.map(key, key))
          .filter(key, !(key in ['metadata', 'spec']) && variables.new[?key] != variables.old[?key]) +
        (variables.new.?metadata.orValue({}).map(key, key) + variables.old.?metadata.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?metadata[?key] != variables.old.?metadata[?key])
          .map(key, 'metadata.' + key) +
        (variables.new.?spec.orValue({}).map(key, key) + variables.old.?spec.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?spec[?key] != variables.old.?spec[?key])
          .map(key, 'spec.' + key)
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: an agent may write only its own Node
      expression: "object.metadata.name == variables.node"
      reason: Forbidden
    - message: an agent may only take the start-up taint off
      expression: "variables.changed.all(field, field == 'spec.taints') && object.spec.?taints.orValue([]) == oldObject.spec.?taints.orValue([]).filter(taint, taint.key != \"\")"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-events
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [events]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: an agent may write events only about its own Node
      expression: "request.namespace == 'default' && object.involvedObject.?kind.orValue('') == 'Node' && object.involvedObject.?name.orValue('') == variables.node"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [nodes]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace-controller'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changed
      expression: >-
        (variables.new.map(key, key) + variables.old.map(key, key))
          .filter(key, !(key in ['metadata', 'spec']) && variables.new[?key] != variables.old[?key]) +
        (variables.new.?metadata.orValue({}).map(key, key) + variables.old.?metadata.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?metadata[?key] != variables.old.?metadata[?key])
          .map(key, 'metadata.' + key) +
        (variables.new.?spec.orValue({}).map(key, key) + variables.old.?spec.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?spec[?key] != variables.old.?spec[?key])
          .map(key, 'spec.' + key)
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: the controller may change only the annotation cripace/turn and the soft taint cripace/long-queue
      expression: "variables.changed.all(field, field in ['metadata.annotations', 'spec.taints']) && [object, oldObject].all(side, side.metadata.?annotations.orValue({}).all(key, key == 'cripace/turn' || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])) && object.spec.?taints.orValue([]).filter(it, it.key != 'cripace/long-queue' || it.effect != 'PreferNoSchedule') == oldObject.spec.?taints.orValue([]).filter(it, it.key != 'cripace/long-queue' || it.effect != 'PreferNoSchedule')"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods]
        operations: [DELETE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace-controller'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: the controller may delete only a Pending pod of a ReplicaSet
      expression: "oldObject.?status.?phase.orValue('') == 'Pending' && oldObject.metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'ReplicaSet' && it.?controller.orValue(false))"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-pods-labels
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "cripace"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace-controller'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changed
      expression: >-
        (variables.new.map(key, key) + variables.old.map(key, key))
          .filter(key, !(key in ['metadata', 'spec']) && variables.new[?key] != variables.old[?key]) +
        (variables.new.?metadata.orValue({}).map(key, key) + variables.old.?metadata.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?metadata[?key] != variables.old.?metadata[?key])
          .map(key, 'metadata.' + key) +
        (variables.new.?spec.orValue({}).map(key, key) + variables.old.?spec.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?spec[?key] != variables.old.?spec[?key])
          .map(key, 'spec.' + key)
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: the controller may change only the label cripace/leader of a controller's pod
      expression: "oldObject.spec.?serviceAccountName.orValue('') == 'cripace-controller' && variables.changed.all(field, field == 'metadata.labels') && [object, oldObject].all(side, side.metadata.?labels.orValue({}).all(key, key == 'cripace/leader' || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-validatingwebhookconfigurations
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: ["admissionregistration.k8s.io"]
        apiVersions: ["*"]
        resources: [validatingwebhookconfigurations]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace-controller'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changed
      expression: >-
        (variables.new.map(key, key) + variables.old.map(key, key))
          .filter(key, !(key in ['metadata', 'spec']) && variables.new[?key] != variables.old[?key]) +
        (variables.new.?metadata.orValue({}).map(key, key) + variables.old.?metadata.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?metadata[?key] != variables.old.?metadata[?key])
          .map(key, 'metadata.' + key) +
        (variables.new.?spec.orValue({}).map(key, key) + variables.old.?spec.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?spec[?key] != variables.old.?spec[?key])
          .map(key, 'spec.' + key)
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: the controller may change only the certificate of its webhook
      expression: "variables.changed.all(field, field in ['webhooks', 'metadata.generation']) && [object, oldObject].all(side, size(side.?webhooks.orValue([])) == 1) && [variables.new.webhooks[0], variables.old.webhooks[0]].all(side, side.all(key, key == 'clientConfig' || variables.new.webhooks[0][?key] == variables.old.webhooks[0][?key]) && side.clientConfig.all(key, key == 'caBundle' || variables.new.webhooks[0].clientConfig[?key] == variables.old.webhooks[0].clientConfig[?key]))"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-events
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [events]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace-controller'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: the controller may write events only about the pods that it has moved
      expression: "object.involvedObject.?kind.orValue('') == 'ReplicaSet' && object.?reason.orValue('') == 'QueuedPodMoved'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-leases
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "cripace"}
    resourceRules:
      - apiGroups: ["coordination.k8s.io"]
        apiVersions: ["*"]
        resources: [leases]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace-controller'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: the controller may write only the Lease cripace-rollout
      expression: "object.metadata.name == 'cripace-rollout'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-pacednodes
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: ["fleet.cripace"]
        apiVersions: ["*"]
        resources: [pacednodes]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: an agent may write only its own node's records
      expression: "object.metadata.name in [variables.node] && object.spec.?node.orValue('') == variables.node"
      reason: Forbidden
    - message: an agent may add nothing to a record's metadata but its Node as the owner
      expression: "[dyn(object.metadata)].all(it, ['labels', 'annotations', 'finalizers'].all(field, !(field in it) || (oldObject != null && it[?field] == dyn(oldObject.metadata)[?field])) && it.?ownerReferences.orValue([]).all(owner, owner.kind == 'Node' && owner.name == variables.node) && size(it.?ownerReferences.orValue([])) <= 1)"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-storms
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: ["fleet.cripace"]
        apiVersions: ["*"]
        resources: [storms]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: an agent may write only its own node's records
      expression: "object.metadata.name in [0, 1, 2, 3, 4, 5, 6, 7].map(place, variables.node + '.' + string(place)) && object.spec.?node.orValue('') == variables.node"
      reason: Forbidden
    - message: an agent may add nothing to a record's metadata but its Node as the owner
      expression: "[dyn(object.metadata)].all(it, ['labels', 'annotations', 'finalizers'].all(field, !(field in it) || (oldObject != null && it[?field] == dyn(oldObject.metadata)[?field])) && it.?ownerReferences.orValue([]).all(owner, owner.kind == 'Node' && owner.name == variables.node) && size(it.?ownerReferences.orValue([])) <= 1)"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-nodeweights
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector: {}
    resourceRules:
      - apiGroups: ["fleet.cripace"]
        apiVersions: ["*"]
        resources: [nodeweights]
        operations: [CREATE, UPDATE]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:cripace:cripace'
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    - message: an agent may write only its own node's records
      expression: "object.metadata.name in [variables.node]"
      reason: Forbidden
    - message: an agent may add nothing to a record's metadata but its Node as the owner
      expression: "[dyn(object.metadata)].all(it, ['labels', 'annotations', 'finalizers'].all(field, !(field in it) || (oldObject != null && it[?field] == dyn(oldObject.metadata)[?field])) && it.?ownerReferences.orValue([]).all(owner, owner.kind == 'Node' && owner.name == variables.node) && size(it.?ownerReferences.orValue([])) <= 1)"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-pods
spec:
  policyName: cripace-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-nodes
spec:
  policyName: cripace-nodes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-events
spec:
  policyName: cripace-events
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-nodes
spec:
  policyName: cripace-controller-nodes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-pods
spec:
  policyName: cripace-controller-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-pods-labels
spec:
  policyName: cripace-controller-pods-labels
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-validatingwebhookconfigurations
spec:
  policyName: cripace-controller-validatingwebhookconfigurations
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-events
spec:
  policyName: cripace-controller-events
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-controller-leases
spec:
  policyName: cripace-controller-leases
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-pacednodes
spec:
  policyName: cripace-pacednodes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-storms
spec:
  policyName: cripace-storms
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
  labels:
    app.kubernetes.io/instance: cripace
    app.kubernetes.io/name: cripace
  name: cripace-nodeweights
spec:
  policyName: cripace-nodeweights
  validationActions: [Deny]
