{{- define "cripace.controller.role" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
# The Lease is deleted with the Deployment.
- {apiGroups: [apps], resources: [deployments], resourceNames: [cripace-controller], verbs: [get]}
{{- if include "cripace.holdsEvictions" . }}
# The webhook's Service finds the leader by a label.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- end }}

{{- /* Its writes to anything but its own records are narrowed in policies.yaml. */}}
{{- define "cripace.controller.clusterRole" }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [pods, services, namespaces], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
{{- if include "cripace.hasFleet" . }}
- {apiGroups: [fleet.cripace], resources: [storms, helddrains], verbs: [list, delete]}
- {apiGroups: [fleet.cripace], resources: [workloadoutages], verbs: [list, create, patch]}
{{- end }}
{{- if include "cripace.sharesWeights" . }}
- {apiGroups: [fleet.cripace], resources: [nodeweights], verbs: [list, watch]}
- {apiGroups: [fleet.cripace], resources: [fleetweights], verbs: [list, watch, create, patch]}
{{- end }}
{{- if include "cripace.spreads" . }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [fleet.cripace], resources: [podmoves], verbs: [list, create, patch]}
{{- end }}
{{- if include "cripace.holdsEvictions" . }}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [cripace], verbs: [get, patch]}
- {apiGroups: [fleet.cripace], resources: [helddrains], verbs: [create, patch]}
{{- end }}
{{- if or (include "cripace.spreads" .) (include "cripace.holdsEvictions" .) }}
- {apiGroups: [fleet.cripace], resources: [pacednodes], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- $rules := dict "Role" (include "cripace.controller.role" .) "ClusterRole" (include "cripace.controller.clusterRole" .) }}
{{- include "cripace.account" (merge (dict "name" "cripace-controller") $rules (dict "root" (pick . "Release"))) }}
---
{{- /* After `helm upgrade --reuse-values` from a chart that had no controller, its values are missing. */}}
{{- $controller := .Values.controller | default dict }}
{{- $drain := include "cripace.holdsEvictions" . | empty | ternary dict .Values.drain }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cripace.metadata" (list . "cripace-controller") | nindent 2 }}
    app.kubernetes.io/component: controller
spec:
  {{- /* A leader whose node is drained needs another to hand over to. */}}
  {{- $replicas := dig "replicas" 1 $controller | int }}
  replicas: {{ and $drain (eq $replicas 1) | empty | ternary $replicas 2 }}
  {{- if $drain.hostNetwork }}
  # A further pod would need a further node for its ports.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "cripace.controllers" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cripace.controllers" . | nindent 8 }}
    spec:
      serviceAccountName: cripace-controller
      dnsPolicy: Default
      {{- include "cripace.placement" (list . $controller.nodeSelector) | nindent 6 }}
      {{- $affinity := dict }}
      {{- if $drain }}
      {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "cripace.controllers" . | fromYaml)) }}
      {{- $affinity = dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term))) }}
      {{- end }}
      {{- include "cripace.affinity" (list $affinity list) | nindent 6 }}
      {{- if $drain.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- $tolerations := $controller.tolerations | default list }}
      {{- with .Values.startupTaint.key }}
      {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
      {{- end }}
      {{- /* The usual five minutes on a dead node would be the very minutes of its pods' storm. */}}
      {{- range list "unreachable" "not-ready" }}
      {{- $tolerations = append $tolerations (dict "key" (print "node.kubernetes.io/" .) "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 60) }}
      {{- end }}
      tolerations:
        {{- toYaml $tolerations | nindent 8 }}
      containers:
        - name: controller
          {{- include "cripace.image" . | nindent 10 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
          command: [cripace, controller]
          args:
            - --pod-name=$(POD_NAME)
            - --address=$(POD_IP)
            {{- with .Values.apiServer }}
            - {{ print "--api-server=" . | quote }}
            {{- end }}
            {{- if .Values.rollout.restartAnyway }}
            - --restart-anyway
            {{- end }}
            {{- if include "cripace.hasFleet" . }}
            - --records
            - --keep-days={{ (.Values.fleet).keepDays | default 7 | int }}
            - --max-storms={{ (.Values.fleet).maxStorms | default 10000 | int }}
            {{- end }}
            {{- if include "cripace.sharesWeights" . }}
            - --share-weights
            {{- end }}
            {{- if include "cripace.spreads" . }}
            - --spread
            {{- end }}
            {{- with $drain }}
            - --drain-port={{ int .port }}
            - {{ print "--max-hold=" .maxHold | quote }}
            {{- range $flag, $patterns := dict "drain-taint" .taints "urgent-label" .urgent.nodeLabels "urgent-taint" .urgent.nodeTaints "urgent-user" .urgent.users }}
            {{- range $patterns }}
            - {{ print "--" $flag "=" . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9759}
            {{- with $drain }}
            - {name: webhook, containerPort: {{ int .port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with $controller.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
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
