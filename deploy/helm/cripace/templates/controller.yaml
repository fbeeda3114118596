{{- define "cripace.controller.role" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cripace], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cripace-rollout], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
# The Lease is deleted with the Deployment.
- {apiGroups: [apps], resources: [deployments], resourceNames: [cripace-controller], verbs: [get]}
{{- end }}

{{- /* Its writes to Nodes and its deletions of pods are narrowed in policies.yaml. */}}
{{- define "cripace.controller.clusterRole" }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [pods, services, namespaces], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
{{- if include "cripace.hasFleet" . }}
- {apiGroups: [fleet.cripace], resources: [storms], verbs: [list, delete]}
{{- end }}
{{- if include "cripace.sharesWeights" . }}
- {apiGroups: [fleet.cripace], resources: [nodeweights], verbs: [list, watch]}
- {apiGroups: [fleet.cripace], resources: [fleetweights], verbs: [list, watch, create, patch]}
{{- end }}
{{- if include "cripace.spreads" . }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [fleet.cripace], resources: [pacednodes], verbs: [list, watch]}
- {apiGroups: [fleet.cripace], resources: [podmoves], verbs: [list, create, patch]}
{{- end }}
{{- end }}

{{- $rules := dict "Role" (include "cripace.controller.role" .) "ClusterRole" (include "cripace.controller.clusterRole" .) }}
{{- include "cripace.account" (merge (dict "name" "cripace-controller") $rules (dict "root" (pick . "Release"))) }}
---
{{- /* After `helm upgrade --reuse-values` from a chart that had no controller, its values are missing. */}}
{{- $controller := .Values.controller | default dict }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cripace.metadata" (list . "cripace-controller") | nindent 2 }}
    app.kubernetes.io/component: controller
spec:
  replicas: {{ dig "replicas" 1 $controller | int }}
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
      {{- include "cripace.affinity" (list dict list) | nindent 6 }}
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
          ports:
            - {name: metrics, containerPort: 9759}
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
