{{- if .Values.keda.enabled }}
{{- $settings := include "topstream.settings" . | fromYaml }}
{{- $groups := dict "count" dict "merge" (dict (printf "%v.merge" $settings.id) "earliest") }}
{{- range $settings.rankings }}
{{- $start := dig "sources" .source "start" "earliest" $settings }}
{{- $_ := set $groups.count (printf "%v.count.%s" $settings.id .source) $start }}
{{- end }}
{{- range $workload, $roles := omit (include "topstream.workloads" . | fromYaml) "serve" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "topstream.metadata" (list $ (printf "-%s" $workload)) }}
spec:
  scaleTargetRef:
    kind: {{ include "topstream.kind" (list $ $workload) }}
    name: {{ include "topstream.name" $ }}-{{ $workload }}
  {{- /* With no replica, no window would close. */}}
  minReplicaCount: {{ max 1 (get $.Values $workload).replicas }}
  maxReplicaCount: {{ int (get $.Values $workload).maxReplicas }}
  triggers:
    {{- range $role := without $roles "serve" }}
    {{- range $group, $start := get $groups $role }}
    {{- $metadata := merge (deepCopy $.Values.keda.metadata) (dict
      "bootstrapServers" (dig "kafka" "bootstrap.servers" "" $settings)
      "consumerGroup" $group
      "offsetResetPolicy" $start
      "lagThreshold" (get $.Values.keda.lagThreshold $role | int64 | toString)) }}
    {{- if contains "${" (toJson $metadata) }}
    {{- fail "keda: KEDA can't read ${NAME}. Write out id and sources, and the brokers in keda.metadata.bootstrapServers" }}
    {{- end }}
    - type: kafka
      metadata: {{ toJson $metadata }}
      {{- with $.Values.keda.authenticationRef }}
      authenticationRef: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
