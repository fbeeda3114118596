# Generated from the Helm chart by deploy/helm/manifest. Replace the image with the one that you pushed.
# To uninstall, set state to "absent" and wait for the nodes before you delete this: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: cripace
  labels:
    pod-security.kubernetes.io/enforce: privileged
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
  name: cripace
  namespace: "cripace"
  labels:
    app.kubernetes.io/name: cripace
    app.kubernetes.io/instance: "cripace"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
  # An agent gives its node's state in a label of its own pod.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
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
                  - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
      tolerations:
        - operator: Exists
      # An agent stops at once, unless it has a switch to finish or to roll back.
      terminationGracePeriodSeconds: 600
      containers:
        - name: agent
          image: "localhost/cripace:0.1.0"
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
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          command: [cripace, agent]
          args:
            - --node-name=$(NODE_NAME)
            - --pod-name=$(POD_NAME)
            - --address=$(NODE_IP)
            - --port=9758
          ports:
            - {name: metrics, containerPort: 9758}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            # For `kubectl exec POD -- cripace status`.
            - {name: sockets, mountPath: /run/cripace}
      volumes:
        - name: sockets
          hostPath: {path: /run/cripace, type: DirectoryOrCreate}
