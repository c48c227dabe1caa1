{{- if .Values.networkPolicy.enabled }}
{{- $ports := list }}
{{- range .Values.networkPolicy.egressPorts }}{{ $ports = append $ports (int .) }}{{ end }}
{{- range splitList "," .Values.bootstrapServers }}
{{- $ports = append $ports (regexFind `:\d+$` (trim .) | trimPrefix ":" | default 9092 | int) }}
{{- end }}
{{- if include "ksharp.downloads" . }}{{ $ports = append $ports 443 }}{{ end }}
{{- range $name, $value := .Values.settings }}
{{- if and (hasSuffix "-url" $name) $value }}
{{- $url := urlParse $value }}
{{- $usual := ternary 80 443 (eq $url.scheme "http") }}
{{- $ports = append $ports (regexFind `:\d+$` $url.host | trimPrefix ":" | default $usual | int) }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ksharp.fullname" . }}
  labels: {{- include "ksharp.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ksharp.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: metrics}]
  {{- end }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        {{- range uniq $ports }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
{{- end }}
