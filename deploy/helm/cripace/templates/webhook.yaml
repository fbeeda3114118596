{{- if include "cripace.holdsEvictions" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "cripace.metadata" (list . "cripace-evictions") | nindent 2 }}
spec:
  selector:
    {{- include "cripace.controllers" . | nindent 4 }}
    cripace/leader: "true"
  ports:
    - {name: webhook, port: 443, protocol: TCP, targetPort: webhook}
---
# The controller that leads writes its own certificate into caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- omit (include "cripace.metadata" (list . "cripace") | fromYaml) "namespace" | toYaml | nindent 2 }}
  annotations:
    # AKS would otherwise rewrite the namespaceSelector.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: drain.fleet.cripace
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: cripace-evictions, port: 443}
    # With no answer, the eviction passes.
    failurePolicy: Ignore
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction], scope: Namespaced}
{{- end }}
