apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cripace.metadata" (list . "cripace") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cripace.agents" . | nindent 6 }}
  # An agent is ready once its version works on its node, so an update stops at a version that does not.
  minReadySeconds: 5
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ .Values.rollout.maxNodes | int }}}
  template:
    metadata:
      labels:
        {{- include "cripace.agents" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: cripace
      {{- include "cripace.pod" . | nindent 6 }}
      {{- $workers := list }}
      {{- if not .Values.controlPlane }}
      {{- range list "control-plane" "etcd" }}
      {{- $workers = append $workers (dict "key" (print "node-role.kubernetes.io/" .) "operator" "DoesNotExist") }}
      {{- end }}
      {{- end }}
      {{- include "cripace.affinity" (list .Values.affinity $workers) | nindent 6 }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      # An agent stops at once, unless it has a switch to finish or to roll back.
      terminationGracePeriodSeconds: 600
      containers:
        - name: agent
          {{- include "cripace.container" . | nindent 10 }}
            - --node-name=$(NODE_NAME)
            - --pod-name=$(POD_NAME)
            {{- $serves := dig "enabled" true .Values.metrics }}
            - --address={{ $serves | ternary "$(NODE_IP)" "127.0.0.1" }}
            - --port={{ .Values.metrics.port | int }}
            {{- if include "cripace.hasFleet" . }}
            - --records
            {{- end }}
            {{- if include "cripace.sharesWeights" . }}
            - --share-weights
            {{- end }}
            {{- if .Values.startupTaint.key }}
            - {{ print "--startup-taint=" .Values.startupTaint.key | quote }}
            - --taint-timeout={{ .Values.startupTaint.timeout }}
            {{- end }}
          {{- if $serves }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port | int }}}
          {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: {{ .Values.metrics.port | int }}{{ if not $serves }}, host: 127.0.0.1{{ end }}}
            periodSeconds: 5
            timeoutSeconds: 5
