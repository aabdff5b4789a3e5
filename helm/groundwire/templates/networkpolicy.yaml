{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "groundwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "groundwire.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "groundwire.podLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # Ray's processes talk on ports of their own choosing.
    - from:
        - podSelector:
            matchLabels:
              {{- include "groundwire.podLabels" . | nindent 14 }}
    # The operator deploys through the dashboard, and checks the head's proxy.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.networkPolicy.operatorNamespace | quote }}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
      ports:
        - {protocol: TCP, port: 8265}
        - {protocol: TCP, port: {{ .Values.port }}}
    - ports:
        - {protocol: TCP, port: {{ .Values.port }}}
      {{- with .Values.networkPolicy.httpFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
