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
    {{- /* An agent that has not been upgraded yet would reject any further key. */}}
    {{- set (pick .Values "config" "pools") "rollout" (pick .Values.rollout "maxNodes" "kubeletTimeout") | toYaml | nindent 4 }}
