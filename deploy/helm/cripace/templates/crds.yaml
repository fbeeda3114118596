{{- /*
A template, since `helm upgrade` skips the folder crds/. Each field is bounded, and policies.yaml bounds the number of
records.
*/}}
{{- if include "cripace.hasFleet" . }}
{{- range .Files.Get "files/crds.yaml" | fromYamlArray }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  {{- omit (include "cripace.metadata" (list $ (print .names.plural "." .group)) | fromYaml) "namespace" | toYaml | nindent 2 }}
spec:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
