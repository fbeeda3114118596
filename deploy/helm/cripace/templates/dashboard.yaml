{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cripace.metadata" (list . "cripace-dashboard") | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.dashboard.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
data:
  cripace.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
