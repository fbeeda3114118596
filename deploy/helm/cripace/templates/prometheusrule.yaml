{{- if .Values.monitoring.rules.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "cripace.metadata" (list . "cripace") | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.rules.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
