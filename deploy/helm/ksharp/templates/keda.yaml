{{- if .Values.keda.enabled }}
{{- $config := include "ksharp.config" . | fromYaml }}
{{- $settings := $config.settings }}
{{- $secrets := merge (dict) $config.files $config.env }}
{{- $mechanism := get $settings "sasl-mechanism" }}
{{- $protocol := get $settings "security-protocol" }}
{{- $tls := ternary (hasSuffix "ssl" $protocol) (or (ne $mechanism "") (hasKey $secrets "tls-ca") (hasKey $secrets "tls-cert")) (ne $protocol "") }}
{{- $sasl := get (dict "" "none" "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") $mechanism }}
{{- $authentication := .Values.keda.authenticationRef }}
{{- $security := dict }}

{{- if not $authentication }}
{{- if not $sasl }}
{{- fail (printf "KEDA needs its own credentials for %s. Set keda.authenticationRef and keda.metadata." $mechanism) }}
{{- end }}
{{- $security = dict "sasl" $sasl "tls" (ternary "enable" "disable" $tls) }}
{{- $parameters := dict "tls-ca" "ca" "tls-cert" "cert" "tls-key" "key" "tls-key-password" "keyPassword" "sasl-username" "username" "sasl-password" "password" "sasl-password-file" "password" }}
{{- $references := list }}
{{- range $setting, $source := $secrets }}
{{- with get $parameters $setting }}
{{- $references = append $references (merge (dict "parameter" .) $source) }}
{{- end }}
{{- end }}
{{- if $references }}
{{- $authentication = include "ksharp.fullname" . }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $authentication }}
  labels: {{- include "ksharp.labels" . | nindent 4 }}
spec:
  secretTargetRef: {{- toYaml $references | nindent 4 }}
  {{- if and $mechanism (not (hasKey $secrets "sasl-username")) }}
  env:
    - {parameter: username, name: KSHARP_SASL_USERNAME, containerName: ksharp}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Uncommitted records are lag: up to a chunk in a worker, and a second's worth in a labeller.
A lower threshold would scale out one that keeps up. Embedding is far slower than either. */}}
{{- $usual := dict "worker" (mul 2 (include "ksharp.chunkSize" (dict "settings" $settings))) "labeller" 10000 }}
{{- if $settings.embed }}{{ $usual = dict "worker" 5000 "labeller" 1000 }}{{ end }}
{{- range $name, $service := include "ksharp.services" . | fromYaml }}
{{- with $service.group }}
{{- $threshold := coalesce $service.size.lagThreshold $.Values.keda.lagThreshold (get $usual $name) }}
{{- $trigger := dict "bootstrapServers" $.Values.bootstrapServers "topic" $.Values.topic "consumerGroup" . "lagThreshold" (int64 $threshold | toString) "offsetResetPolicy" (ternary "latest" "earliest" (eq (toString $settings.start) "latest")) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "ksharp.fullname" $ }}-{{ $name }}
  labels: {{- include "ksharp.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "ksharp.fullname" $ }}-{{ $name }}
  minReplicaCount: {{ int $service.size.replicas }}
  maxReplicaCount: {{ max $service.size.replicas $.Values.keda.maxReplicas }}
  triggers:
    - type: kafka
      metadata: {{- merge (dict) $.Values.keda.metadata $security $trigger | toYaml | nindent 8 }}
      {{- with $authentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
