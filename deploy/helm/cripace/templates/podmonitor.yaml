{{- if .Values.monitoring.podMonitor.enabled }}
{{- range $job, $pods := dict "cripace" "cripace.agents" "cripace-controller" "cripace.controllers" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "cripace.metadata" (list $ $job) | nindent 2 }}
    {{- range $key, $value := $.Values.monitoring.podMonitor.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include $pods $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $.Values.monitoring.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $job }}}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- end }}
