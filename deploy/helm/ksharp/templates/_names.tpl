{{/* Short enough that KEDA's "keda-hpa-" and a role's name still fit 63 characters. */}}
{{- define "ksharp.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-ksharp" .Release.Name) (contains "ksharp" .Release.Name) -}}
{{- if gt (len $name) 45 -}}
{{- $name = printf "%s-%s" (trunc 36 $name | trimSuffix ".") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Unlike a release's name, a Service's may hold no dot. */}}
{{- define "ksharp.reportService" -}}
{{- include "ksharp.fullname" . | replace "." "-" }}-report
{{- end -}}

{{- define "ksharp.pipeline" -}}
{{- .Values.settings.name | default (printf "ksharp-%s" .Values.topic) -}}
{{- end -}}

{{- define "ksharp.selector" -}}
app.kubernetes.io/name: ksharp
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "ksharp.labels" -}}
{{ include "ksharp.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* The given settings that only labellers act on. */}}
{{- define "ksharp.labelling" -}}
{{- $config := include "ksharp.config" . | fromYaml -}}
{{- pick (merge (dict) $config.settings $config.env) "outliers" "baseline-by" "centers" "model-wait" | keys | sortAlpha | join ", " -}}
{{- end -}}

{{- define "ksharp.labellers" -}}
{{- $replicas := .Values.labeller.replicas -}}
{{- ternary (include "ksharp.labelling" . | len | min 1) $replicas (kindIs "invalid" $replicas) | int -}}
{{- end -}}

{{/* Each Deployment by name: the role that its memory follows, its command and size, and its group if it reads the vectors. */}}
{{- define "ksharp.services" -}}
{{- $pipeline := include "ksharp.pipeline" . -}}
{{- $worker := .Values.worker -}}
{{- $cpu := dict "cpu" $worker.cpu "requests" (pick ($worker.requests | default dict) "cpu") -}}
worker:
  role: worker
  command: worker
  group: {{ printf "%s.workers" $pipeline | quote }}
  size: {{ toJson $worker }}
{{- range $index, $size := .Values.tiers }}
{{- $tier := add $index 2 }}
worker-{{ $tier }}:
  role: worker
  command: worker
  tier: {{ $tier }}
  size: {{ mustMergeOverwrite (ternary (dict) $cpu (hasKey $size "cpu") | deepCopy) $size | toJson }}
{{- end }}
merger:
  role: merger
  command: merger
  size: {{ merge (dict "replicas" (ternary 2 1 .Values.merger.standby)) .Values.merger | toJson }}
{{- with include "ksharp.labellers" . | int }}
{{- $size := merge (dict "replicas" .) $.Values.labeller }}
labeller:
  role: labeller
  command: label
  group: {{ printf "%s.labellers" $pipeline | quote }}
  size: {{ toJson $size }}
{{- end }}
{{- if (.Values.report).enabled }}
report:
  role: merger
  command: report
  size: {{ merge (dict "replicas" 1) .Values.report | toJson }}
{{- end }}
{{- end -}}
