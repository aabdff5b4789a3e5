{{/* Takes the chart's root, and a group's name and values. The group is head, cpu or gpu. */}}
{{- define "groundwire.pod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $head := eq .name "head" -}}
{{- $tag := $values.image.tag | default $root.Chart.AppVersion -}}
{{- if eq .name "gpu" }}{{ $tag = $values.image.cudaTag | default (printf "%s-cuda" $tag) }}{{ end -}}
{{- $annotations := deepCopy $values.podAnnotations -}}
{{- if $head }}
{{- /* Every replica restarts when the head does. */}}
{{- $_ := merge $annotations (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true") }}
{{- end -}}
metadata:
  labels:
    {{- include "groundwire.podLabels" $root | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  terminationGracePeriodSeconds: {{ add $values.drainSeconds 15 }}
  {{- /* Ray's autoscaler, in the head pod, calls the Kubernetes API. */}}
  automountServiceAccountToken: {{ $head }}
  {{- /* A Service named groundwire would set GROUNDWIRE_PORT. */}}
  enableServiceLinks: false
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- $optional := pick .group "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
  {{- range $key, $value := merge $optional (dict "imagePullSecrets" $values.image.pullSecrets "priorityClassName" $values.priorityClassName) }}
  {{- if $value }}
  {{- toYaml (dict $key $value) | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ $head | ternary "ray-head" "ray-worker" }}
      image: {{ printf "%s:%s" $values.image.repository $tag | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      securityContext:
        {{- toYaml $values.securityContext | nindent 8 }}
      resources:
        {{- toYaml .group.resources | nindent 8 }}
      env:
        {{- include "groundwire.environment" $root | nindent 8 }}
      ports:
        - {name: serve, containerPort: {{ $values.port }}}
        {{- if $head }}
        - {name: gcs-server, containerPort: 6379}
        - {name: dashboard, containerPort: 8265}
        {{- end }}
      startupProbe:
        httpGet: {path: /api/local_raylet_healthz, port: 52365}
        timeoutSeconds: 5
        periodSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /api/healthz, port: 52365}
        timeoutSeconds: 5
        periodSeconds: 10
        failureThreshold: 12
      readinessProbe:
        {{- if $head }}
        {{- /* KubeRay deploys the application only once the head is ready. */}}
        httpGet: {path: /api/gcs_healthz, port: dashboard}
        failureThreshold: 10
        {{- else }}
        {{- /* Serve's proxy, which fails it while the node drains. With /readyz a Kafka outage would hide /metrics. */}}
        httpGet: {path: /-/healthz, port: serve}
        failureThreshold: 1
        {{- end }}
        timeoutSeconds: 5
        periodSeconds: 5
      volumeMounts:
        {{- include "groundwire.scratchMounts" . | nindent 8 }}
        {{- /* Without this file Ray asks cloud metadata addresses where it runs, even with reporting off. */}}
        - {name: ray, mountPath: /home/groundwire/ray_bootstrap_config.yaml, subPath: ray_bootstrap_config.yaml}
        - {name: models, mountPath: /models, readOnly: {{ $values.model.offline }}}
        {{- if $values.kafka.tls.ca.existingSecret }}
        - {name: kafka-ca, mountPath: /etc/kafka/ca, readOnly: true}
        {{- end }}
        {{- if $values.kafka.tls.clientCertificate.existingSecret }}
        - {name: kafka-client, mountPath: /etc/kafka/client, readOnly: true}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: home, emptyDir: {}}
    - name: ray
      configMap: {name: {{ include "groundwire.name" $root }}-ray}
    - name: models
      {{- with $values.model.existingClaim }}
      persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: {{ $values.model.offline }}}
      {{- else }}
      emptyDir: {}
      {{- end }}
    {{- with $values.kafka.tls.ca }}
    {{- if .existingSecret }}
    - name: kafka-ca
      secret:
        secretName: {{ quote .existingSecret }}
        {{- /* The Secret may hold the authority's own key too. */}}
        items: [{key: {{ quote .key }}, path: {{ quote .key }}}]
    {{- end }}
    {{- end }}
    {{- with $values.kafka.tls.clientCertificate.existingSecret }}
    - name: kafka-client
      secret: {secretName: {{ quote . }}, defaultMode: 0440}
    {{- end }}
{{- end }}

{{- define "groundwire.scratchMounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: home, mountPath: /home/groundwire}
{{- end }}
