{{- /*
RBAC cannot say "its own pod" or "this one field", so each write that it grants has a policy here that narrows it.
To grant another, add a rule to rbac.yaml, an entry to this list, and cases to tests/install/rights.rs.

An entry names an account and a resource, and has a suffix if another names the same. Its checks are CEL, and may use:
  variables.pod, variables.node   the names in the caller's token
  variables.changed               the fields of an update that differ, as "status", "spec.taints" or "metadata.labels"
*/}}
{{- define "cripace.policies" }}
- account: cripace
  group: ""
  resource: pods
  namespace: {{ .Release.Namespace | quote }}
  checks:
    - message: an agent may write only its own pod
      expression: object.metadata.name == variables.pod
    - message: an agent may change only the label cripace/state and the annotation cripace/request
      expression: >-
        variables.changed.all(field, field in ['metadata.labels', 'metadata.annotations']) &&
        [object, oldObject].all(side, side.metadata.?labels.orValue({}).all(key, key == 'cripace/state' ||
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) &&
        side.metadata.?annotations.orValue({}).all(key, key == 'cripace/request' ||
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])) &&
        size(object.metadata.?annotations[?'cripace/request'].orValue('')) <= 4096

{{- /* This one is there with no start-up taint too, since an upgrade that sets one changes the role first. */}}
- account: cripace
  group: ""
  resource: nodes
  checks:
    - message: an agent may write only its own Node
      expression: object.metadata.name == variables.node
    - message: an agent may only take the start-up taint off
      expression: >-
        variables.changed.all(field, field == 'spec.taints') &&
        object.spec.?taints.orValue([]) ==
        oldObject.spec.?taints.orValue([]).filter(taint, taint.key != {{ .Values.startupTaint.key | default "" | quote }})

- account: cripace
  group: ""
  resource: events
  checks:
    - message: an agent may write events only about its own Node
      expression: >-
        request.namespace == 'default' && object.involvedObject.?kind.orValue('') == 'Node' &&
        object.involvedObject.?name.orValue('') == variables.node

- account: cripace-controller
  group: ""
  resource: nodes
  checks:
    - message: the controller may change only the annotation cripace/turn and the soft taint cripace/long-queue
      expression: >-
        variables.changed.all(field, field in ['metadata.annotations', 'spec.taints']) &&
        [object, oldObject].all(side, side.metadata.?annotations.orValue({}).all(key, key == 'cripace/turn' ||
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])) &&
        object.spec.?taints.orValue([]).filter(it, it.key != 'cripace/long-queue' || it.effect != 'PreferNoSchedule') ==
        oldObject.spec.?taints.orValue([]).filter(it, it.key != 'cripace/long-queue' || it.effect != 'PreferNoSchedule')

{{- /* This one is there with spreading off too, since an upgrade that turns that on changes the role first. */}}
- account: cripace-controller
  group: ""
  resource: pods
  operations: DELETE
  checks:
    - message: the controller may delete only a Pending pod of a ReplicaSet
      expression: >-
        oldObject.?status.?phase.orValue('') == 'Pending' &&
        oldObject.metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'ReplicaSet' && it.?controller.orValue(false))

{{- /* So are these two with drain.enabled off. */}}
- account: cripace-controller
  group: ""
  resource: pods
  suffix: -labels
  namespace: {{ .Release.Namespace | quote }}
  checks:
    - message: the controller may change only the label cripace/leader of a controller's pod
      expression: >-
        oldObject.spec.?serviceAccountName.orValue('') == 'cripace-controller' &&
        variables.changed.all(field, field == 'metadata.labels') &&
        [object, oldObject].all(side, side.metadata.?labels.orValue({}).all(key, key == 'cripace/leader' ||
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))

- account: cripace-controller
  group: admissionregistration.k8s.io
  resource: validatingwebhookconfigurations
  checks:
    - message: the controller may change only the certificate of its webhook
      expression: >-
        variables.changed.all(field, field in ['webhooks', 'metadata.generation']) &&
        [object, oldObject].all(side, size(side.?webhooks.orValue([])) == 1) &&
        [variables.new.webhooks[0], variables.old.webhooks[0]].all(side,
        side.all(key, key == 'clientConfig' || variables.new.webhooks[0][?key] == variables.old.webhooks[0][?key]) &&
        side.clientConfig.all(key, key == 'caBundle' ||
        variables.new.webhooks[0].clientConfig[?key] == variables.old.webhooks[0].clientConfig[?key]))

- account: cripace-controller
  group: ""
  resource: events
  checks:
    - message: the controller may write events only about the pods that it has moved
      expression: object.involvedObject.?kind.orValue('') == 'ReplicaSet' && object.?reason.orValue('') == 'QueuedPodMoved'

- account: cripace-controller
  group: coordination.k8s.io
  resource: leases
  namespace: {{ .Release.Namespace | quote }}
  checks:
    - message: the controller may write only the Lease cripace-rollout
      expression: object.metadata.name == 'cripace-rollout'

{{- /* These are there with no records too, since an upgrade that turns those on changes the role first. */}}
{{- range $resource := list "pacednodes" "storms" "nodeweights" }}
- account: cripace
  group: fleet.cripace
  resource: {{ $resource }}
  checks:
    - message: an agent may write only its own node's records
      expression: >-
        object.metadata.name in {{ eq $resource "storms" | ternary "[0, 1, 2, 3, 4, 5, 6, 7].map(place, variables.node + '.' + string(place))" "[variables.node]" }}
        {{- if ne $resource "nodeweights" }} && object.spec.?node.orValue('') == variables.node{{ end }}
    - message: an agent may add nothing to a record's metadata but its Node as the owner
      expression: >-
        [dyn(object.metadata)].all(it, ['labels', 'annotations', 'finalizers'].all(field,
        !(field in it) || (oldObject != null && it[?field] == dyn(oldObject.metadata)[?field])) &&
        it.?ownerReferences.orValue([]).all(owner, owner.kind == 'Node' && owner.name == variables.node) &&
        size(it.?ownerReferences.orValue([])) <= 1)
{{- end }}

{{- if include "cripace.hasHook" . }}
- account: cripace-uninstall
  group: ""
  resource: configmaps
  namespace: {{ .Release.Namespace | quote }}
  checks:
    - message: the removal may only set state to absent
      expression: >-
        variables.changed.all(field, field == 'data') && object.?data.?state.orValue('') == 'absent' &&
        [object, oldObject].all(side, side.?data.orValue({}).all(key, key == 'state' ||
        object.?data[?key] == oldObject.?data[?key]))
{{- end }}
{{- end }}

{{- /*
Helm and `kubectl delete -f` delete these after the roles' bindings, and the wave has Argo CD do the same.
Defaults are spelt out, so that a controller that compares whole lists sees no drift.
*/}}
{{- range $policy := include "cripace.policies" . | fromYamlArray }}
{{- $name := print $policy.account "-" $policy.resource ($policy.suffix | default "") }}
{{- $metadata := omit (include "cripace.metadata" (list $ $name) | fromYaml) "namespace" }}
{{- $_ := set $metadata "annotations" (dict "argocd.argoproj.io/sync-wave" "-1") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    {{- if $policy.namespace }}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $policy.namespace | quote }}}
    {{- else }}
    namespaceSelector: {}
    {{- end }}
    resourceRules:
      - apiGroups: [{{ $policy.group | quote }}]
        apiVersions: ["*"]
        resources: [{{ $policy.resource }}]
        operations: [{{ $policy.operations | default "CREATE, UPDATE" }}]
        scope: "*"
  matchConditions:
    - name: this-account-only
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ $policy.account }}'
  variables:
    {{- range list "pod" "node" }}
    - name: {{ . }}
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/{{ . }}-name'].orValue([''])[0]
    {{- end }}
    {{- if contains "variables.changed" (toJson $policy.checks) }}
    {{- /* Fields are walked and not listed, so that one which a later Kubernetes adds is covered. */}}
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changed
      expression: >-
        (variables.new.map(key, key) + variables.old.map(key, key))
          .filter(key, !(key in ['metadata', 'spec']) && variables.new[?key] != variables.old[?key])
        {{- range list "metadata" "spec" }} +
        (variables.new.?{{ . }}.orValue({}).map(key, key) + variables.old.?{{ . }}.orValue({}).map(key, key))
          .filter(key, key != 'managedFields' && variables.new.?{{ . }}[?key] != variables.old.?{{ . }}[?key])
          .map(key, '{{ . }}.' + key)
        {{- end }}
    {{- end }}
  validations:
    - message: the token must be bound to a pod on a node
      expression: variables.pod != '' && variables.node != ''
      reason: Forbidden
    {{- range $policy.checks }}
    - message: {{ .message }}
      expression: {{ .expression | quote }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
