# The API and the page: ready pods that run serve.
apiVersion: v1
kind: Service
{{ include "topstream.metadata" (list . "") }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "topstream.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ ternary "serve" "worker" .Values.split }}
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
---
# Metrics: every pod, since those that aren't ready have the most to tell.
apiVersion: v1
kind: Service
{{ include "topstream.metadata" (list . "-pods" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "topstream.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 6066, targetPort: http}
