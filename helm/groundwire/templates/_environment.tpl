{{- define "groundwire.environment" -}}
- {name: HOME, value: /home/groundwire}
- {name: HF_HUB_CACHE, value: /models/hub}
- {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
{{- if .Values.model.offline }}
- {name: HF_HUB_OFFLINE, value: "1"}
{{- end }}
- {name: RAY_USAGE_STATS_ENABLED, value: "0"}
{{- /* Ray reports even that reporting is off. */}}
- {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9"}
- {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: {{ .Values.drainSeconds | quote }}}
{{- /* Keeps errors in the API's shape when a replica is lost, and bounds a WebSocket's queues. */}}
- {name: RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH, value: groundwire.services.cluster.edge.middlewares}
{{- /* Hides the node's GPU from a replica that has no share of it. */}}
- {name: RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO, value: "1"}
{{- /* Replicas log to the container's output, and not to files inside it. */}}
- {name: RAY_LOG_TO_STDERR, value: "1"}
- {name: RAY_BACKEND_LOG_LEVEL, value: warning}
{{- include "groundwire.secret" (list "GROUNDWIRE_API_KEY" .Values.apiKey "key") }}
{{- include "groundwire.secret" (list "GROUNDWIRE_UPSTREAM_API_KEY" .Values.upstreamApiKey "key") }}
{{- include "groundwire.secret" (list "GROUNDWIRE_JUDGE_API_KEY" .Values.judge.apiKey "key") }}
{{- with .Values.kafka.sasl }}
{{- with .awsRegion }}
- {name: AWS_DEFAULT_REGION, value: {{ quote . }}}
{{- end }}
{{- if .username }}
- {name: GROUNDWIRE_KAFKA_USERNAME, value: {{ .username | quote }}}
{{- else }}
{{- include "groundwire.secret" (list "GROUNDWIRE_KAFKA_USERNAME" . "usernameKey") }}
{{- end }}
{{- include "groundwire.secret" (list "GROUNDWIRE_KAFKA_PASSWORD" . "passwordKey") }}
{{- end }}
{{- if .Values.otlp.endpoint }}
{{- with .Values.otlp }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ .endpoint | quote }}}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ .protocol }}}
{{- range $signal := list "traces" "metrics" "logs" }}
- {name: OTEL_{{ upper $signal }}_EXPORTER, value: {{ has $signal $.Values.otlp.signals | ternary "otlp" "none" }}}
{{- end }}
- {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
- {name: OTEL_TRACES_SAMPLER_ARG, value: {{ .sampleRatio | quote }}}
{{- include "groundwire.secret" (list "OTEL_EXPORTER_OTLP_HEADERS" .headers "key") }}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a variable, values with an existingSecret, and which of those values names the Secret's key. */}}
{{- define "groundwire.secret" -}}
{{- $values := index . 1 -}}
{{- if $values.existingSecret }}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: {name: {{ $values.existingSecret | quote }}, key: {{ get $values (last .) | quote }}}
{{- end }}
{{- end }}
