{{- define "cripace.labels" -}}
app.kubernetes.io/name: cripace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cripace.agents" -}}
app.kubernetes.io/name: cripace
app.kubernetes.io/component: agent
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root context and a name. */}}
{{- define "cripace.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels:
  {{- include "cripace.labels" (index . 0) | nindent 2 }}
{{- end }}

{{/* What the agent's pod and the hook's have in common. */}}
{{- define "cripace.pod" -}}
# A new node may have no pod network, kube-proxy or cluster DNS yet.
hostNetwork: true
dnsPolicy: Default
# The way to the node's files and systemd is the mount namespace of its first process.
hostPID: true
priorityClassName: {{ .Values.priorityClassName | quote }}
enableServiceLinks: false
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 2 }}
{{- if .Values.affinity }}
affinity:
  {{- toYaml .Values.affinity | nindent 2 }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* And their containers. It ends in the list of arguments. */}}
{{- define "cripace.container" -}}
{{- $image := .Values.image }}
{{- $repository := required "set image.repository to where you pushed the image" $image.repository }}
{{- $version := ternary (print "@" $image.digest) (print ":" ($image.tag | default .Chart.AppVersion)) (not (empty $image.digest)) -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  privileged: true
  runAsUser: 0
  readOnlyRootFilesystem: true
resources:
  {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - {name: CRIPACE_IN_POD, value: "true"}
  - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
command: [cripace, agent]
args:
  {{- with .Values.apiServer }}
  - {{ print "--api-server=" . | quote }}
  {{- end }}
{{- end }}

{{/* A service account, with its rules in the namespace and in the cluster. */}}
{{- define "cripace.account" -}}
{{- $metadata := include "cripace.metadata" (list .root .name) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- range $kind := list "Role" "ClusterRole" }}
{{- $metadata := ternary $metadata (omit (fromYaml $metadata) "namespace" | toYaml) (eq $kind "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- index $ $kind | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.name }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
