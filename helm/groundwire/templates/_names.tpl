{{/* KubeRay adds suffixes, and refuses a RayService whose name has more than 47 characters. */}}
{{- define "groundwire.name" -}}
{{- if contains "groundwire" (trunc 47 .Release.Name) -}}
{{- .Release.Name | trunc 47 | trimSuffix "-" -}}
{{- else -}}
{{- printf "%s-groundwire" (.Release.Name | trunc 36 | trimSuffix "-") -}}
{{- end -}}
{{- end }}

{{/* KubeRay owns a pod's app.kubernetes.io/name. A version here would replace the cluster at each chart update. */}}
{{- define "groundwire.podLabels" -}}
app.kubernetes.io/part-of: groundwire
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "groundwire.labels" -}}
app.kubernetes.io/name: groundwire
{{ include "groundwire.podLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
