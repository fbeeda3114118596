{{- if include "cripace.hasMachineConfig" . }}
{{- range $role := .Values.openshift.machineConfig.roles | default (list "worker") }}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-{{ $role }}-cripace
  labels:
    {{- include "cripace.labels" $ | nindent 4 }}
    machineconfiguration.openshift.io/role: {{ $role | quote }}
spec:
  config:
    ignition:
      version: 3.2.0
    systemd:
      units:
        # Units are merged by name. With no contents and no `enabled`, OpenShift's own stay in force.
        - name: kubelet.service
          dropins:
            - name: zz-cripace.conf
              contents: {{ $.Files.Get "files/kubelet.conf" | toJson }}
{{- end }}
{{- end }}
