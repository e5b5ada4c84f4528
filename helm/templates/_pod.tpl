{{/* Takes a dictionary: root, workload, roles, and whether a claim provides the data volume. */}}
{{- define "topstream.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "topstream.selector" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .workload }}
    {{- with $values.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    checksum/settings: {{ include "topstream.settings" .root | sha256sum | quote }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
  securityContext: {{ toJson $values.podSecurityContext }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- range $name := list "serviceAccountName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
  {{- with get $values $name }}
  {{ $name }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  containers:
    - name: topstream
      image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - run
        - /etc/topstream/settings.yaml
        - --role={{ join "," .roles }}
        - --listen={{ $values.host }}:6066
        - --log-format={{ $values.logFormat }}
      workingDir: /data
      env:
        {{- if $values.token.enabled }}
        - name: TOPSTREAM_HTTP_TOKEN
          valueFrom:
            secretKeyRef:
              name: {{ include "topstream.tokenSecret" .root }}
              key: {{ $values.token.key }}
        {{- end }}
        {{- with $values.env }}{{ toYaml . | nindent 8 }}{{ end }}
      envFrom: {{ toJson $values.envFrom }}
      ports:
        - {name: http, containerPort: 6066}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        {{- toYaml $values.livenessProbe | nindent 8 }}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        {{- toYaml $values.readinessProbe | nindent 8 }}
      resources: {{ toJson (get $values .workload).resources }}
      securityContext: {{ toJson $values.securityContext }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: settings, mountPath: /etc/topstream, readOnly: true}
        - {name: data, mountPath: /data}
        {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - name: settings
      configMap: {name: {{ include "topstream.name" .root }}}
    {{- if not .claimed }}
    - name: data
      emptyDir: {}
    {{- end }}
    {{- with $values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
