{{/* The user's settings and Secrets, with what a Strimzi user implies. */}}
{{- define "ksharp.config" -}}
{{- $settings := dict -}}
{{- $files := dict -}}
{{- if .Values.strimzi.user.enabled -}}
  {{- $user := include "ksharp.fullname" . -}}
  {{- if ne (toString (get .Values.settings "security-protocol")) "sasl_plaintext" -}}
    {{- $_ := set $files "tls-ca" (dict "name" (printf "%s-cluster-ca-cert" .Values.strimzi.cluster) "key" "ca.crt") -}}
  {{- end -}}
  {{- if eq .Values.strimzi.user.authentication "tls" -}}
    {{- $_ := set $files "tls-cert" (dict "name" $user "key" "user.crt") -}}
    {{- $_ := set $files "tls-key" (dict "name" $user "key" "user.key") -}}
  {{- else -}}
    {{- $settings = dict "sasl-mechanism" "SCRAM-SHA-512" "sasl-username" $user -}}
    {{- $_ := set $files "sasl-password-file" (dict "name" $user "key" "password") -}}
  {{- end -}}
{{- end -}}
{{- range $name, $value := merge (pick .Values "topic" "k" "dim") (dict "bootstrap-servers" .Values.bootstrapServers) -}}
  {{- $_ := set $settings $name $value -}}
{{- end -}}
{{- range $name, $value := .Values.settings -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $settings $name $value }}{{ end -}}
{{- end -}}
{{- if .Values.tiers }}{{ $_ := set $settings "tiers" (add1 (len .Values.tiers)) }}{{ end -}}
{{- $_ := set $settings "listen" (printf "%s:9464" .Values.pod.listenHost) -}}
{{- $files = mustMergeOverwrite $files .Values.secrets.files -}}
{{- range $name, $_ := $files -}}
  {{- $_ := set $settings $name (printf "/etc/ksharp/secrets/%s" $name) -}}
{{- end -}}
{{- dict "settings" $settings "files" $files "env" .Values.secrets.env | toYaml -}}
{{- end -}}

{{/* Not empty if pods fetch the embedding model from Hugging Face. */}}
{{- define "ksharp.downloads" -}}
{{- with .Values.settings.embed }}{{ if not (hasPrefix "/" .) }}true{{ end }}{{ end -}}
{{- end -}}

{{- define "ksharp.variable" -}}
KSHARP_{{ . | upper | replace "-" "_" }}
{{- end -}}

{{/* Helm holds numbers as floats, and only toJson prints a million without an exponent. */}}
{{- define "ksharp.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* Settings are in the pod's own spec, so that any change restarts it. Takes `settings` and `env`. */}}
{{- define "ksharp.env" -}}
{{- range $name, $value := .settings }}
{{- if not (hasKey $.env $name) }}
{{- $items := list }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}
{{- $items = append $items (include "ksharp.text" .) }}
{{- end }}
- name: {{ include "ksharp.variable" $name }}
  {{- /* Kubernetes expands $(NAME), and turns $$ back into $. */}}
  value: {{ join (ternary " " "," (eq $name "kafka-option")) $items | replace "$" "$$" | toJson }}
{{- end }}
{{- end }}
{{- range $name, $source := .env }}
- name: {{ include "ksharp.variable" $name }}
  valueFrom:
    secretKeyRef: {{ toJson $source }}
{{- end }}
{{- end -}}
