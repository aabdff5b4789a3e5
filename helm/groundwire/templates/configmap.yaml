apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "groundwire.name" . }}-ray
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "groundwire.labels" . | nindent 4 }}
data:
  ray_bootstrap_config.yaml: "{}"
