{{/* A container's resources. Takes one of ksharp.services, the settings and `embed`. */}}
{{- define "ksharp.resources" -}}
{{- $size := .service.size -}}
{{- $requests := $size.requests | default dict -}}
{{- /* Few pipelines fill the default's places, so only a tenth of them is reserved. */ -}}
{{- $fewer := merge (dict "settings" (merge (dict) .settings (dict "max-models" 1000))) . -}}
{{- $cpu := coalesce $requests.cpu $size.cpu "250m" | toString -}}
{{- $cores := divf (trimSuffix "m" $cpu) (hasSuffix "m" $cpu | ternary 1000 1) -}}
requests:
  cpu: {{ quote $cpu }}
  memory: {{ or $requests.memory $size.memory (include "ksharp.memory" $fewer) }}
limits:
  cpu: {{ $size.cpu | default (maxf 1 $cores) | quote }}
  memory: {{ or $size.memory (include "ksharp.memory" .) }}
{{- end -}}

{{- define "ksharp.memory" -}}
{{- $sizeMiB := 0 -}}
{{- if and .settings.embed .service.group -}}
  {{- $sizeMiB = required "settings.embed needs embed.sizeMiB: the size of the model's files." .embed.sizeMiB -}}
{{- end -}}
{{- $bytes := include "ksharp.peakBytes" (dict "settings" .settings "role" .service.role "tier" (.service.tier | default 1) "sizeMiB" $sizeMiB) -}}
{{- div (add $bytes 1048575) 1048576 }}Mi
{{- end -}}

{{- define "ksharp.milliseconds" -}}
{{- $unit := regexFind "[a-z]+" . -}}
{{- round (mulf (trimSuffix $unit .) (get (dict "ms" 1 "s" 1e3 "m" 6e4 "h" 36e5 "d" 864e5) $unit)) 0 | int64 -}}
{{- end -}}

{{/* Forgetting.panes. Takes the settings. */}}
{{- define "ksharp.panes" -}}
{{- $panes := 1 -}}
{{- if .window -}}
  {{- $window := include "ksharp.milliseconds" .window -}}
  {{- range untilStep 1 13 1 }}{{ if eq (mod $window .) 0 }}{{ $panes = . }}{{ end }}{{ end -}}
  {{- with .pane }}{{ $panes = div $window (include "ksharp.milliseconds" . | max 1) | max 1 }}{{ end -}}
{{- end -}}
{{- $panes -}}
{{- end -}}
