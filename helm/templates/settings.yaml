apiVersion: v1
kind: ConfigMap
{{ include "topstream.metadata" (list . "") }}
data:
  {{- dict "settings.yaml" (include "topstream.settings" .) | toYaml | nindent 2 }}
