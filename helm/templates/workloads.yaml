{{- range $workload, $roles := include "topstream.workloads" . | fromYaml }}
{{- $kind := include "topstream.kind" (list $ $workload) }}
{{- $component := dict "app.kubernetes.io/component" $workload }}
{{- $selector := dict "matchLabels" (include "topstream.selector" $ | fromYaml | merge (deepCopy $component)) }}
{{- $metadata := include "topstream.metadata" (list $ (printf "-%s" $workload) $component) }}
---
apiVersion: apps/v1
kind: {{ $kind }}
{{ $metadata }}
spec:
  {{- if or (not $.Values.keda.enabled) (eq $workload "serve") }}
  replicas: {{ int (get $.Values $workload).replicas }}
  {{- end }}
  selector: {{ toJson $selector }}
  {{- if eq $kind "Deployment" }}
  # An old pod stays until its successor has caught up, which takes minutes with a long history.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  progressDeadlineSeconds: 3600
  {{- else }}
  serviceName: {{ include "topstream.name" $ }}-pods
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ $.Values.persistence.size | quote }}}
        {{- with $.Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
  template:
    {{- include "topstream.pod" (dict "root" $ "workload" $workload "roles" $roles "claimed" (eq $kind "StatefulSet")) | nindent 4 }}
{{- if $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ $metadata }}
spec:
  maxUnavailable: {{ toJson $.Values.podDisruptionBudget.maxUnavailable }}
  # Else a Kafka outage, which makes every pod unready, would block every drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {{ toJson $selector }}
{{- end }}
{{- end }}
