{{- /*
A template, since `helm upgrade` skips the folder crds/. Each field is bounded, and policies.yaml bounds the number of
records. The fields are those of src/fleet/resources.rs.
*/}}
{{- define "cripace.crds" }}
{{- $name := "{type: string, maxLength: 253}" }}
{{- $word := "{type: string, maxLength: 32}" }}
{{- $time := "{type: string, format: date-time, maxLength: 32}" }}
{{- $count := "{type: integer, minimum: 0, maximum: 1000000000}" }}
{{- $seconds := "{type: number, minimum: 0, maximum: 1000000000}" }}
{{- $data := "{type: string, format: byte, maxLength: 16384, description: JSON in gzip. kubectl cripace reads it.}" }}
- kind: PacedNode
  plural: pacednodes
  description: How cripace stands on one node.
  fields:
    node: {{ $name }}
    pool: {{ $name }}
    state: {{ $word }}
    reason: {type: string, maxLength: 512}
    mode: {{ $word }}
    waiting: {{ $count }}
    starting: {{ $count }}
    version: {{ $word }}
    updated: {{ $time }}
  columns:
    - {name: State, type: string, jsonPath: .spec.state}
    - {name: Pool, type: string, jsonPath: .spec.pool}
    - {name: Mode, type: string, jsonPath: .spec.mode}
    - {name: Waiting, type: integer, jsonPath: .spec.waiting}
    - {name: Updated, type: date, jsonPath: .spec.updated}
    - {name: Reason, type: string, jsonPath: .spec.reason}
- kind: Storm
  plural: storms
  description: Many pods that started at once on one node.
  fields:
    node: {{ $name }}
    pool: {{ $name }}
    mode: {{ $word }}
    began: {{ $time }}
    seconds: {{ $seconds }}
    ongoing: {type: boolean}
    pods: {{ $count }}
    up: {{ $count }}
    held: {{ $count }}
    longest_wait_seconds: {{ $seconds }}
    restarts: {{ $count }}
    probe_kills: {{ $count }}
    would_hold:
      type: object
      properties:
        {{- range list "slots" "probes" "disk" "tokens" "in_flight" "runtime" "namespace" }}
        {{ . }}: {{ $count }}
        {{- end }}
    data: {{ $data }}
  columns:
    - {name: Node, type: string, jsonPath: .spec.node}
    - {name: Pool, type: string, jsonPath: .spec.pool}
    - {name: Mode, type: string, jsonPath: .spec.mode}
    - {name: Pods, type: integer, jsonPath: .spec.pods}
    - {name: Kills, type: integer, jsonPath: .spec.probe_kills}
    - {name: Longest-Wait, type: number, jsonPath: .spec.longest_wait_seconds, description: In seconds.}
    - {name: Began, type: date, jsonPath: .spec.began}
- kind: NodeWeights
  plural: nodeweights
  description: What one node has learned that its workloads cost to start.
  fields:
    data: {{ $data }}
  columns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
{{- end }}

{{- if include "cripace.hasFleet" . }}
{{- range include "cripace.crds" . | fromYamlArray }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  {{- omit (include "cripace.metadata" (list $ (print .plural ".fleet.cripace")) | fromYaml) "namespace" | toYaml | nindent 2 }}
spec:
  group: fleet.cripace
  scope: Cluster
  names: {kind: {{ .kind }}, listKind: {{ .kind }}List, plural: {{ .plural }}, singular: {{ lower .kind }}}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        {{- toYaml .columns | nindent 8 }}
      schema:
        openAPIV3Schema:
          type: object
          description: {{ .description }}
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                {{- range $field, $schema := .fields }}
                {{ $field }}: {{ toJson $schema }}
                {{- end }}
{{- end }}
{{- end }}
