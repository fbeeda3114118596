{{- define "cripace.labels" -}}
app.kubernetes.io/name: cripace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cripace.agents" -}}
app.kubernetes.io/name: cripace
app.kubernetes.io/component: agent
{{- end }}

{{- define "cripace.controllers" -}}
app.kubernetes.io/name: cripace
app.kubernetes.io/component: controller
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
{{ include "cripace.placement" (list . .Values.nodeSelector) }}
{{- end }}

{{/* What all of the chart's pods have in common. Takes the root context and a node selector. */}}
{{- define "cripace.placement" -}}
priorityClassName: {{ (index . 0).Values.priorityClassName | quote }}
enableServiceLinks: false
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") (index . 1 | default dict) | toYaml | nindent 2 }}
{{- with (index . 0).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The user's affinity, kept off Fargate and virtual nodes: a pod there never runs, and would hold up an update or a
removal. Takes that affinity, and a list of further expressions. Terms are alternatives, so each gets them all.
*/}}
{{- define "cripace.affinity" -}}
{{- $affinity := index . 0 | default dict | deepCopy }}
{{- $ours := concat (index . 1) (list
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet"))) }}
{{- $nodes := $affinity.nodeAffinity | default dict }}
{{- $terms := ($nodes.requiredDuringSchedulingIgnoredDuringExecution | default dict).nodeSelectorTerms }}
{{- range $term := $terms }}
{{- /* An empty term selects no node, and must not come to select nearly all. */}}
{{- if or $term.matchExpressions $term.matchFields }}
{{- $_ := set $term "matchExpressions" (concat ($term.matchExpressions | default list) $ours) }}
{{- end }}
{{- end }}
{{- $terms = $terms | default (list (dict "matchExpressions" $ours)) }}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
affinity:
  {{- set $affinity "nodeAffinity" $nodes | toYaml | nindent 2 }}
{{- end }}

{{- define "cripace.image" -}}
{{- $image := .Values.image }}
{{- $repository := required "set image.repository to where you pushed the image" $image.repository }}
{{- $version := ternary (print "@" $image.digest) (print ":" ($image.tag | default .Chart.AppVersion)) (not (empty $image.digest)) -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* What the agent's container and the hook's have in common. It ends in the list of arguments. */}}
{{- define "cripace.container" -}}
{{ include "cripace.image" . }}
securityContext:
  privileged: true
  runAsUser: 0
  readOnlyRootFilesystem: true
resources:
  {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- /* A fieldRef is compared whole, so one without its default version conflicts under server-side apply. */}}
env:
  - {name: CRIPACE_IN_POD, value: "true"}
  - {name: NODE_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
  - {name: NODE_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.hostIP}}}
  - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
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
{{- if hasKey $ $kind }}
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
{{- end }}

{{/*
Not empty if the removal Job is rendered. kubectl knows no hooks and would run it at once, so a bare `helm template`
must leave it out. Only a cluster's own list of APIs, which Helm and Flux fetch and Argo CD passes on, names kinds.
After `helm upgrade --reuse-values` from a chart that lacked it, this value is missing, and so is `openshift`.
*/}}
{{- define "cripace.hasHook" -}}
{{- if kindIs "bool" .Values.removalHook }}
{{- if .Values.removalHook }}true{{ end }}
{{- else if .Capabilities.APIVersions.Has "batch/v1/Job" }}true{{ end }}
{{- end }}

{{/* Not empty if the agents keep records in the cluster, as they do if the value is missing. */}}
{{- define "cripace.hasFleet" -}}
{{- if dig "enabled" true (.Values.fleet | default dict) }}true{{ end }}
{{- end }}

{{/* Not empty if nodes get the fleet's weights. */}}
{{- define "cripace.sharesWeights" -}}
{{- if and (include "cripace.hasFleet" .) (dig "shareWeights" true (.Values.fleet | default dict)) }}true{{ end }}
{{- end }}

{{/* Not empty if long queues are spread. */}}
{{- define "cripace.spreads" -}}
{{- if (.Values.spread).enabled }}
{{- if not (include "cripace.hasFleet" .) }}{{ fail "spread.enabled needs fleet.enabled, since the records say how long each queue is" }}{{ end }}true
{{- end }}
{{- end }}

{{/* Not empty if evictions are held. */}}
{{- define "cripace.holdsEvictions" -}}
{{- with .Values.drain }}{{ if .enabled }}
{{- if not (include "cripace.sharesWeights" $) }}{{ fail "drain.enabled needs fleet.enabled and fleet.shareWeights, since the weights say how much room a start takes" }}{{ end }}
{{- if not (and .maxHold .taints .urgent .port) }}{{ fail "drain.maxHold, drain.taints, drain.urgent or drain.port is missing: upgrade with --reset-then-reuse-values, not --reuse-values" }}{{ end }}
{{- if and .hostNetwork (eq (int .port) 10250) }}{{ fail "drain.hostNetwork needs another drain.port, since the kubelet has 10250" }}{{ end }}true
{{- end }}{{ end }}
{{- end }}

{{/* Not empty if MachineConfigs are rendered. */}}
{{- define "cripace.hasMachineConfig" -}}
{{- if ((.Values.openshift).machineConfig).enabled }}true{{ end }}
{{- end }}

{{/* The rule that lets an account's pods be privileged on OpenShift. */}}
{{- define "cripace.scc" -}}
{{- if or (.Capabilities.APIVersions.Has "security.openshift.io/v1") (include "cripace.hasMachineConfig" .) }}
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
{{- end }}
{{- end }}
