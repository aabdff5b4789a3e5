{{- range $name, $group := .Values.workers }}
{{- if $group.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "groundwire.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "groundwire.labels" $ | nindent 4 }}
spec:
  {{- /* maxUnavailable needs an owner with a scale subresource, which a RayCluster lacks. */}}
  minAvailable: {{ $group.minAvailable }}
  {{- /* A worker with no replica has no proxy, and so is never ready. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "groundwire.podLabels" $ | nindent 6 }}
      ray.io/group: {{ $name }}
{{- end }}
{{- end }}
