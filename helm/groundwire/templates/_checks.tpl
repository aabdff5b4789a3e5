{{/* Values that would install, and never become ready. */}}
{{- define "groundwire.checks" -}}
{{- $workers := .Values.workers -}}
{{- if not (or $workers.cpu.enabled $workers.gpu.enabled) -}}
{{- fail "enable workers.cpu or workers.gpu: the head runs no model" -}}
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
{{- with .sasl -}}
{{- if eq .mechanism "OAUTHBEARER" -}}
{{- if eq (empty .oauth.tokenUrl) (empty .oauth.audience) -}}
{{- fail "OAUTHBEARER needs one of kafka.sasl.oauth.tokenUrl and kafka.sasl.oauth.audience" -}}
{{- end -}}
{{- if and .oauth.tokenUrl (not .existingSecret) -}}
{{- fail "kafka.sasl.oauth.tokenUrl needs kafka.sasl.existingSecret, which holds the client's secret" -}}
{{- end -}}
{{- else if compact (values .oauth) -}}
{{- fail "kafka.sasl.oauth needs kafka.sasl.mechanism OAUTHBEARER" -}}
{{- end -}}
{{- if and (eq .mechanism "AWS_MSK_IAM") (not .awsRegion) -}}
{{- fail "AWS_MSK_IAM needs kafka.sasl.awsRegion" -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if and .Values.judge.url (not .Values.judge.model) -}}
{{- fail "judge.url needs judge.model" -}}
{{- end -}}
{{- if and .Values.review.existingClaim (not .Values.review.enabled) -}}
{{- fail "review.existingClaim needs review.enabled" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
{{- fail "ingress.enabled needs ingress.host" -}}
{{- end -}}
{{- end }}
