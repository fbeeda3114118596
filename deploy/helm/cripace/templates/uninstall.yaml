{{- define "cripace.uninstall.role" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
# It looks at who created it, to be sure that it is running as a hook.
- {apiGroups: [batch], resources: [jobs], resourceNames: [cripace-uninstall], verbs: [get]}
{{- include "cripace.scc" . }}
{{- end }}

{{- if include "cripace.hasHook" . }}
{{- $rules := dict "Role" (include "cripace.uninstall.role" .) "ClusterRole" `- {apiGroups: [""], resources: [nodes], verbs: [get, list]}` }}
{{- include "cripace.account" (merge (dict "name" "cripace-uninstall") $rules (dict "root" (pick . "Release"))) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "cripace.metadata" (list . "cripace-uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    # Its log names the nodes that still have something of cripace.
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    spec:
      serviceAccountName: cripace-uninstall
      restartPolicy: Never
      {{- include "cripace.pod" . | nindent 6 }}
      {{- include "cripace.affinity" (list .Values.affinity list) | nindent 6 }}
      tolerations:
        - {operator: Exists, effect: NoSchedule}
        # These match no taint. They keep the API server from adding its own, which would let the pod onto a dead node.
        - {key: node.kubernetes.io/unreachable, value: never, effect: NoExecute}
        - {key: node.kubernetes.io/not-ready, value: never, effect: NoExecute}
      containers:
        - name: uninstall
          {{- include "cripace.container" . | nindent 10 }}
            - --remove-all
{{- end }}
