{{/* Ray shows this to whoever reads the RayService, so it holds no secret. */}}
{{- define "groundwire.serveConfig" -}}
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: {{ .Values.port }}
logging_config:
  log_level: WARNING
  enable_access_log: false
applications:
  - name: groundwire
    route_prefix: /
    import_path: groundwire.services.cluster.app:build
    args:
      host: 0.0.0.0
      port: {{ .Values.port }}
      bundle: {{ .Values.model.bundle | default .Values.model.profile | quote }}
      {{- /* Serve stops a replica this long before its pod's drain ends: the rest is for starting the next. */}}
      shutdown_seconds: {{ max (sub .Values.drainSeconds 30) (div .Values.drainSeconds 2) }}
      {{- with .Values.kafka }}
      kafka: {{ .brokers | quote }}
      kafka_tls: {{ .tls.enabled }}
      {{- if .tls.ca.existingSecret }}
      kafka_ca_file: /etc/kafka/ca/{{ .tls.ca.key }}
      {{- end }}
      {{- if .tls.clientCertificate.existingSecret }}
      kafka_cert_file: /etc/kafka/client/{{ .tls.clientCertificate.certificateKey }}
      kafka_key_file: /etc/kafka/client/{{ .tls.clientCertificate.keyKey }}
      {{- end }}
      kafka_mechanism: {{ .sasl.mechanism }}
      {{- with .sasl.oauth }}
      {{- range $name, $value := dict "url" .tokenUrl "scope" .scope "extensions" .extensions "file" (and .audience "/etc/kafka/oauth/token") }}
      {{- if $value }}
      kafka_token_{{ $name }}: {{ quote $value }}
      {{- end }}
      {{- end }}
      {{- end }}
      {{- end }}
      {{- if .Values.tenants.existingSecret }}
      tenants: /etc/groundwire/tenants.toml
      {{- end }}
      {{- if .Values.judge.url }}
      judge: {{ .Values.judge.url | quote }}
      judge_model: {{ .Values.judge.model | quote }}
      {{- end }}
      {{- if .Values.review.enabled }}
      review_db: /review/review.sqlite
      {{- end }}
      {{- range $name := list "analyzer" "ingress" }}
      {{- include "groundwire.replicas" (list $name (get $.Values.deployments $name)) | nindent 6 }}
      {{- end }}
      {{- range $role := list "entailment" "aligner" "observer" }}
      {{ $role }}:
        {{- include "groundwire.replicas" (list "detector" (get $.Values.deployments $role)) | nindent 8 }}
      {{- end }}
      {{- with .Values.settings }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}

{{/* Takes a prefix and a deployment's values: minReplicas becomes PREFIX_min_replicas. */}}
{{- define "groundwire.replicas" -}}
{{- $settings := dict -}}
{{- range $key, $value := last . -}}
{{- $_ := set $settings (printf "%s_%s" (first $) (snakecase $key)) $value -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}
