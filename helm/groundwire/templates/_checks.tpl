{{/* Values that would install, and never become ready. */}}
{{- define "groundwire.checks" -}}
{{- $workers := .Values.workers -}}
{{- if not (or $workers.cpu.enabled $workers.gpu.enabled) -}}
{{- fail "enable workers.cpu or workers.gpu: the head runs no replica" -}}
{{- end -}}
{{- range $name, $deployment := .Values.deployments -}}
{{- if and $deployment.gpus (not $workers.gpu.enabled) -}}
{{- fail (printf "deployments.%s.gpus needs workers.gpu.enabled" $name) -}}
{{- end -}}
{{- end -}}
{{- with .Values.model -}}
{{- if and (not (has .profile (list "small" "fast"))) (not .bundle) -}}
{{- fail (printf "the image ships no %s bundle: train one with `groundwire train`, and set model.bundle" .profile) -}}
{{- end -}}
{{- if and .offline (not .existingClaim) -}}
{{- fail "model.offline needs model.existingClaim, which holds the models" -}}
{{- end -}}
{{- end -}}
{{- with .Values.kafka -}}
{{- $tls := or .tls.enabled .tls.ca.existingSecret .tls.clientCertificate.existingSecret -}}
{{- if and .sasl.existingSecret (eq .sasl.mechanism "PLAIN") (not $tls) -}}
{{- fail "SASL PLAIN would send the password in the clear: set kafka.tls.enabled" -}}
{{- end -}}
{{- if and .sasl.username (not .sasl.existingSecret) -}}
{{- fail "kafka.sasl.username needs kafka.sasl.existingSecret, which holds the password" -}}
{{- end -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
{{- fail "ingress.enabled needs ingress.host" -}}
{{- end -}}
{{- end }}
