{{- include "groundwire.checks" . -}}
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ include "groundwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "groundwire.labels" . | nindent 4 }}
spec:
  serveConfigV2: |
    {{- include "groundwire.serveConfig" . | nindent 4 }}
  rayClusterConfig:
    rayVersion: {{ index .Chart.Annotations "groundwire/ray-version" | quote }}
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: {{ .Values.workerIdleSeconds }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        {{- include "groundwire.scratchMounts" . | nindent 8 }}
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
        disable-usage-stats: "true"
        {{- /* It holds only batches of sentences in flight. Ray would take 30% of the memory. */}}
        object-store-memory: "268435456"
      template:
        {{- include "groundwire.pod" (dict "root" . "name" "head" "group" .Values.head) | nindent 8 }}
    workerGroupSpecs:
      {{- range $name, $group := .Values.workers }}
      {{- if $group.enabled }}
      - groupName: {{ $name }}
        replicas: {{ $group.minReplicas }}
        minReplicas: {{ $group.minReplicas }}
        maxReplicas: {{ $group.maxReplicas }}
        rayStartParams:
          object-store-memory: "268435456"
        template:
          {{- include "groundwire.pod" (dict "root" $ "name" $name "group" $group) | nindent 10 }}
      {{- end }}
      {{- end }}
