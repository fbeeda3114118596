{{- /* Every write that is granted here is narrowed in policies.yaml. */}}
{{- define "cripace.agent.role" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
# An agent gives its node's state in a label of its own pod, and asks for a turn in an annotation.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
# A new node takes no turn, and looks here whether its pool is halted.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get]}
{{- include "cripace.scc" . }}
{{- end }}

{{- define "cripace.agent.clusterRole" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch{{ if .Values.startupTaint.key }}, patch{{ end }}]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if include "cripace.hasFleet" . }}
- {apiGroups: [fleet.cripace], resources: [pacednodes, storms, nodeweights], verbs: [get, create, patch]}
- {apiGroups: [fleet.cripace], resources: [fleetweights], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- $rules := dict "Role" (include "cripace.agent.role" .) "ClusterRole" (include "cripace.agent.clusterRole" .) }}
{{- include "cripace.account" (merge (dict "name" "cripace") $rules (dict "root" (pick . "Release"))) }}
