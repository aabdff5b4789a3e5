{{- if and .Values.review.enabled (not .Values.review.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "groundwire.name" . }}-review
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "groundwire.labels" . | nindent 4 }}
  annotations:
    # It holds reviewers' labels.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.review.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.review.size | quote }}
{{- end }}
