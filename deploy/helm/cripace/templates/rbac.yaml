{{- /* Every write that is granted here is narrowed in policies.yaml. */}}
{{- define "cripace.agent.role" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
# An agent gives its node's state in a label of its own pod.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
{{- include "cripace.scc" . }}
{{- end }}

{{- define "cripace.agent.clusterRole" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch{{ if .Values.startupTaint.key }}, patch{{ end }}]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if include "cripace.hasFleet" . }}
- {apiGroups: [fleet.cripace], resources: [pacednodes, storms, nodeweights], verbs: [get, create, patch]}
{{- end }}
{{- end }}

{{- $rules := dict "Role" (include "cripace.agent.role" .) "ClusterRole" (include "cripace.agent.clusterRole" .) }}
{{- include "cripace.account" (merge (dict "name" "cripace") $rules (dict "root" (pick . "Release"))) }}
