{{/* Short enough for a workload's suffix, and for the hash in a StatefulSet's revision label. */}}
{{- define "topstream.name" -}}
{{- $name := ternary .Release.Name (printf "%s-topstream" .Release.Name) (contains "topstream" .Release.Name) -}}
{{- if gt (len $name) 45 -}}
{{- $name = printf "%s-%s" (trunc 36 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "topstream.selector" -}}
app.kubernetes.io/name: topstream
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list: the root, the name's suffix, and any further labels. */}}
{{- define "topstream.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "topstream.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "topstream.selector" $root | nindent 4 }}
    app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ $root.Release.Service }}
    {{- range slice . 2 }}{{ with . }}{{ toYaml . | nindent 4 }}{{ end }}{{ end }}
{{- end }}

{{/* Each workload, with its roles. */}}
{{- define "topstream.workloads" -}}
{{- if .Values.split -}}
{count: [count], merge: [merge], serve: [serve]}
{{- else -}}
{worker: [count, merge, serve]}
{{- end -}}
{{- end }}

{{/* Takes a list: the root and a workload. Count keeps nothing on disk. */}}
{{- define "topstream.kind" -}}
{{- ternary "StatefulSet" "Deployment" (and (first .).Values.persistence.enabled (ne (last .) "count")) -}}
{{- end }}

{{- define "topstream.tokenSecret" -}}
{{- .Values.token.existingSecret | default (printf "%s-token" (include "topstream.name" .)) -}}
{{- end }}
