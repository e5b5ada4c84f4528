{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "topstream.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "topstream.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        # The dashboard and the rules take a job for a deployment.
        - {action: replace, targetLabel: job, replacement: {{ include "topstream.name" . }}}
        # The operator's label of this name would displace ours.
        - {action: labeldrop, regex: endpoint}
      {{- if .Values.token.enabled }}
      authorization:
        credentials:
          name: {{ include "topstream.tokenSecret" . }}
          key: {{ .Values.token.key }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "topstream.metadata" (list . "" .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "topstream.metadata" (list . "-dashboard" .Values.dashboard.labels) }}
data:
  topstream.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
