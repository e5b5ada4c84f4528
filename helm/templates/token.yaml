{{- if and .Values.token.enabled (not .Values.token.existingSecret) }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "topstream.tokenSecret" .) }}
apiVersion: v1
kind: Secret
{{ include "topstream.metadata" (list . "-token") }}
data:
  {{ .Values.token.key }}: {{ dig "data" .Values.token.key (randAlphaNum 40 | b64enc) $installed | quote }}
{{- end }}
