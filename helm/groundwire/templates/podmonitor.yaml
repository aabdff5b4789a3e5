{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "groundwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml (merge (include "groundwire.labels" . | fromYaml) .Values.podMonitor.labels) | nindent 4 }}
spec:
  # Any pod's /metrics covers every replica of its cluster, so a second pod would count them twice.
  selector:
    matchLabels:
      {{- include "groundwire.podLabels" . | nindent 6 }}
      ray.io/node-type: head
  podMetricsEndpoints:
    - port: serve
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      authorization:
        credentials: {name: {{ .Values.apiKey.existingSecret | quote }}, key: {{ .Values.apiKey.key | quote }}}
{{- end }}
