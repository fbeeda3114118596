{{- if has .Values.priorityClassName (list "system-node-critical" "system-cluster-critical") }}
# GKE admits a pod of a system priority class only where a quota has that class in its scope. This one sets no limit,
# so it needs no status, and refuses no pod.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "cripace.metadata" (list . "cripace") | nindent 2 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
