{{/* The settings file. Text is passed on as it is, since Helm's YAML reads NO as false and rounds long numbers. */}}
{{- define "topstream.settings" -}}
{{- $text := required "settings is required: add --set-file settings=FILE" .Values.settings -}}
{{- if not (kindIs "string" $text) -}}
  {{- if regexMatch `[:,\[]-?([0-9]{16}|[0-9.]+e\+)` (toJson $text) -}}
    {{- fail "settings: Helm rounds numbers of 16 digits or more. Give the settings as text: --set-file settings=FILE" -}}
  {{- end -}}
  {{- $text = toYaml $text -}}
{{- end -}}
{{- include "topstream.checkSettings" (fromYaml $text) -}}
{{- $http := ternary `token: "${TOPSTREAM_HTTP_TOKEN}"` "allow_no_token: true" .Values.token.enabled -}}
{{- $text = printf "%s\nhttp: {%s}\n" (trimSuffix "\n" $text) $http -}}
{{- if not (fromYaml $text).http -}}
  {{- fail "settings: should be one YAML document, with each section at the start of a line" -}}
{{- end -}}
{{- $text -}}
{{- end }}

{{- define "topstream.checkSettings" -}}
{{- range $name := list "http" "data_dir" -}}
  {{- if hasKey $ $name -}}
    {{- fail (printf "settings: leave out %s, which the chart sets. See the values token and persistence" $name) -}}
  {{- end -}}
{{- end -}}
{{- range $section := list "kafka" "registry" -}}
  {{- range $name, $value := get $ $section | default dict -}}
    {{- $secret := regexMatch `(password|passphrase|secret|\.token|user\.info|key\.pem)$` $name -}}
    {{- $literal := not (regexMatch `\$\{\w+\}$` (toString $value)) -}}
    {{- if or (and $secret $literal) (regexMatch `://[^/]*[^/}]@` (toString $value)) -}}
      {{- fail (printf "settings: %s.%s would put a secret in a ConfigMap. Write ${NAME}, and set NAME from a Secret in env or envFrom" $section $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}
