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
  - {apiGroups: [fleet.cripace], resources: [pacednodes, storms, nodeweights], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
{{- $rules := dict "ClusterRole" `- {apiGroups: [fleet.cripace], resources: [storms], verbs: [list, delete]}` }}
{{ include "cripace.account" (merge (dict "name" "cripace-prune") $rules (dict "root" (pick . "Release"))) }}
---
# Storms outlive their nodes, and no agent may delete one.
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "cripace.metadata" (list . "cripace-prune") | nindent 2 }}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3000
      template:
        spec:
          serviceAccountName: cripace-prune
          restartPolicy: Never
          dnsPolicy: Default
          {{- include "cripace.placement" . | nindent 10 }}
          {{- include "cripace.affinity" (list .Values.affinity list) | nindent 10 }}
          tolerations:
            - {operator: Exists, effect: NoSchedule}
          containers:
            - name: prune
              {{- include "cripace.image" . | nindent 14 }}
              command: [cripace, fleet, prune]
              args:
                - --keep-days={{ (.Values.fleet).keepDays | default 7 | int }}
                - --max-storms={{ (.Values.fleet).maxStorms | default 10000 | int }}
                {{- with .Values.apiServer }}
                - {{ print "--api-server=" . | quote }}
                {{- end }}
              resources:
                requests: {cpu: 10m, memory: 48Mi}
              securityContext:
                {{- /* OpenShift picks a user from the namespace's range. */}}
                {{- if not (include "cripace.scc" .) }}
                runAsUser: 65534
                {{- end }}
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
{{- end }}
