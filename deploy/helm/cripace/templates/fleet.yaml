{{- if include "cripace.hasFleet" . }}
# Part of the built-in role view. With it, kubectl cripace answers for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cripace-view
  labels:
    {{- include "cripace.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [fleet.cripace], resources: [pacednodes, storms, nodeweights, fleetweights, podmoves, helddrains, workloadoutages], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, nodes], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get]}
{{- end }}
