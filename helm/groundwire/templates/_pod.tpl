{{/* Takes the chart's root, and a group's name and values. The group is head, cpu or gpu. */}}
{{- define "groundwire.pod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $head := eq .name "head" -}}
{{- $tag := $values.image.tag | default $root.Chart.AppVersion -}}
{{- if eq .name "gpu" }}{{ $tag = $values.image.cudaTag | default (printf "%s-cuda" $tag) }}{{ end -}}
{{- $reviews := and $head $values.review.enabled -}}
{{- /* KubeRay leaves these out when it asks whether the cluster has changed, and so would never apply them. */}}
{{- $overlooked := pick .group "minReplicas" "maxReplicas" "tolerations" | toJson | sha256sum -}}
{{- $annotations := merge (dict "groundwire/bounds-and-tolerations" $overlooked) $values.podAnnotations -}}
{{- if $head }}
{{- /* Every replica restarts when the head does. */}}
{{- $_ := merge $annotations (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true") }}
{{- end -}}
metadata:
  labels:
    {{- include "groundwire.podLabels" $root | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
spec:
  terminationGracePeriodSeconds: {{ add $values.drainSeconds 15 }}
  {{- /* Ray's autoscaler, in the head pod, calls the Kubernetes API. */}}
  automountServiceAccountToken: {{ $head }}
  {{- /* A Service named groundwire would set GROUNDWIRE_PORT. */}}
  enableServiceLinks: false
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- $optional := pick .group "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
  {{- if $reviews }}
  {{- $_ := set $optional "affinity" (include "groundwire.besideTheOldHead" $root | fromYaml) }}
  {{- end }}
  {{- range $key, $value := merge $optional (pick $values "priorityClassName" "serviceAccountName") (dict "imagePullSecrets" $values.image.pullSecrets) }}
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
        {{- if $values.kafka.sasl.oauth.audience }}
        - {name: kafka-oauth, mountPath: /etc/kafka/oauth, readOnly: true}
        {{- end }}
        {{- if $values.tenants.existingSecret }}
        - {name: tenants, mountPath: /etc/groundwire, readOnly: true}
        {{- end }}
        {{- if $reviews }}
        - {name: review, mountPath: /review}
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
    {{- with $values.kafka.sasl.oauth.audience }}
    - name: kafka-oauth
      projected:
        sources: [{serviceAccountToken: {audience: {{ quote . }}, path: token}}]
    {{- end }}
    {{- with $values.tenants }}
    {{- if .existingSecret }}
    - name: tenants
      secret:
        secretName: {{ quote .existingSecret }}
        defaultMode: 0440
        items: [{key: {{ quote .key }}, path: tenants.toml}]
    {{- end }}
    {{- end }}
    {{- if $reviews }}
    - name: review
      persistentVolumeClaim:
        claimName: {{ $values.review.existingClaim | default (printf "%s-review" (include "groundwire.name" $root)) | quote }}
    {{- end }}
{{- end }}

{{/*
The head's affinity, with one more term. An upgrade runs two heads, and the review volume attaches to one node.
Kubernetes waives the term when no other head exists, as the pod matches it itself.
*/}}
{{- define "groundwire.besideTheOldHead" -}}
{{- $heads := set (include "groundwire.podLabels" . | fromYaml) "ray.io/node-type" "head" -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $heads) -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $terms := append (dig "podAffinity" $required list .Values.head.affinity) $term -}}
{{- toYaml (merge (dict "podAffinity" (dict $required $terms)) (deepCopy .Values.head.affinity)) -}}
{{- end }}

{{- define "groundwire.scratchMounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: home, mountPath: /home/groundwire}
{{- end }}
