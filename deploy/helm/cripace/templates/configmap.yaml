# The agents watch this. It is not mounted, so a change restarts nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cripace.metadata" (list . "cripace") | nindent 2 }}
data:
  state: {{ .Values.state | quote }}
  paused: {{ .Values.paused | quote }}
  settings.yaml: |
    version: 1
    {{- pick .Values "rollout" "config" "pools" | toYaml | nindent 4 }}
