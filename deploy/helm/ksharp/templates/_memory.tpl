{{/* Copies of ksharp's own formulas. tests/system/test_chart_memory.py keeps them equal. */}}

{{/* core.params.choose_params. Takes the settings. */}}
{{- define "ksharp.params" -}}
{{- $k := ternary (get . "max-k" | default 256) .k (eq (toString .k) "auto") -}}
{{- $adaptive := max 2048 (mul $k (min 8 (max 2 (div 16777216 (mul $k .dim))))) -}}
{{- /* ceil(3 log2 k) is the bit length of k³ - 1. */ -}}
{{- $draws := sub (max 8 (mul $k $k $k)) 1 | printf "%b" | len -}}
{{- $byReducer := dict "adaptive" $adaptive "kmeans#" (mul $k $draws) "kmeans++" $k -}}
{{- $reducer := .reducer | default "adaptive" -}}
{{- $cells := .cells | default (get $byReducer $reducer) -}}
{{- $unit := max $cells $adaptive -}}
{{- $roomy := max (mul 4 $unit) (min (mul 12 $unit) (div 12582912 .dim)) -}}
{{- $leastChunk := max (mul 2 $unit) (min (mul 8 $unit) (div 50331648 .dim)) -}}
{{- $chunkSize := get . "chunk-size" | default (max $leastChunk (min 131072 (div 25165824 .dim))) -}}
{{- $cellBudget := get . "cell-budget" | default (div (mul $roomy (max 3 .levels)) 3) -}}
{{- $opening := max (div $cellBudget 2) (min $chunkSize (mul 80 $k) (mul 4 $cellBudget)) -}}
maxK: {{ int64 $k }}
cells: {{ int64 $cells }}
leastCells: {{ ternary (min $cells (mul 8 $k)) $cells (eq $reducer "adaptive") | int64 }}
chunkSize: {{ int64 $chunkSize }}
cellBudget: {{ int64 $cellBudget }}
openingCells: {{ ternary $opening $cells (and (empty .cells) (eq $reducer "adaptive")) | int64 }}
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

{{/* memory.peak_bytes, rounded up to MiB. Takes a role, the settings and `embed`. `models` is the default of max-models. */}}
{{- define "ksharp.memory" -}}
{{- $s := .settings -}}
{{- $p := include "ksharp.params" $s | fromYaml -}}
{{- $byModel := hasKey $s "model-by" -}}
{{- $models := ternary (get $s "max-models" | default .models) 1 $byModel -}}
{{- $panes := include "ksharp.panes" $s -}}
{{- $row := mul (add $s.dim 16) 8 -}}
{{- $cell := mul $row (ternary 1 2 (eq ($s.reducer | default "adaptive") "adaptive")) -}}
{{- $text := ternary 0 1100 (empty (or (get $s "text-field") $s.embed)) -}}
{{- $fields := ternary 0 1100 (empty $s.keep) -}}
{{- $kept := add $text $fields -}}
{{- $piece := ternary 2048 0 $byModel -}}
{{- $baselines := 0 -}}
{{- if get $s "baseline-by" -}}
  {{- $piece = add $piece (mul 6 $row) 320 -}}
  {{- $baselines = mul (min 16384 (div 524288 $s.dim)) 24 (add (mul 8 $s.dim) 64) -}}
{{- end -}}
{{- $bytes := 0 -}}
{{- if eq .role "worker" -}}
  {{- $chunks := ternary 4 2 (or $byModel (hasKey $s "window")) -}}
  {{- $cells := add (mul $chunks $p.chunkSize) (mul 2 $p.cells) (max (mul 2 $p.cells) $p.openingCells) -}}
  {{- $bytes = add 67108864 (mul $cells $cell) (mul $p.chunkSize (add $piece $kept)) -}}
{{- else if eq .role "tier" -}}
  {{- $held := mul 16 $p.cells -}}
  {{- $bytes = add (mul (add (mul 3 $held) $p.cellBudget) $cell) (mul $held (add 2048 $piece $row $kept)) -}}
{{- else if eq .role "merger" -}}
  {{- $atRest := max $p.cellBudget (mul $models $panes $p.leastCells) -}}
  {{- /* core.sample.reservoir */ -}}
  {{- $modelRows := max 16 (min (max 12288 (div 1048576 $s.dim) (mul 4 $p.maxK)) (div $p.cellBudget 2)) -}}
  {{- $leastRows := min $modelRows (max 16 (mul 4 $p.maxK)) -}}
  {{- $examples := ternary 0 (mul 8 $p.maxK) (empty $kept) -}}
  {{- $oneSample := div (mul 3 (add $modelRows $examples)) 2 -}}
  {{- $floors := mul $models (div (mul 3 (add $leastRows $examples)) 2) -}}
  {{- $rowBudget := mul $p.cellBudget (max 1 (min 12 (div 384 $s.dim))) -}}
  {{- $sampled := max $floors (min (mul $models $oneSample) (max $oneSample $rowBudget)) -}}
  {{- $documents := mul $models $p.maxK 3 (add $row $kept) -}}
  {{- $past := add $documents (mul 1048576 (dig "history-mib" 64 $s)) -}}
  {{- $bytes = add
    (mul (add (mul 4 $atRest) (mul 8 $p.cells)) $cell)
    (mul 2 (add $sampled $oneSample) (add $row $kept))
    (mul (add (mul 2 (min $atRest (mul $models 65536))) (mul 6 (min $p.cellBudget 65536))) 512)
    (mul (add $models (min $p.maxK 4096)) 20480)
    (mul $oneSample (ternary 0 12288 (empty $text)))
    (mul $models (add 32768 (mul $panes 8192)))
    $documents
    (mul 7 $baselines)
    (ternary $past 0 (or (hasKey $s "window") (hasKey $s "half-life")))
  -}}
{{- else -}}
  {{- $model := add 32768 (mul $p.maxK (add (mul 16 $row) (mul 8 $kept))) -}}
  {{- $labels := min 262144 (div 16777216 $s.dim) -}}
  {{- $bytes = add (mul 6 $baselines) (mul $models $model) (mul $labels (add 512 $fields)) -}}
{{- end -}}
{{- if and $s.embed (has .role (list "worker" "labeller")) -}}
  {{- $sizeMiB := required "settings.embed needs embed.sizeMiB: the size of the model's files." .embed.sizeMiB -}}
  {{- $bytes = add $bytes (mul (add 64 32 (mul 2 $sizeMiB)) 1048576) (mul 4 512 $s.dim 200) -}}
{{- end -}}
{{- add 320 (div (add $bytes 1048575) 1048576) }}Mi
{{- end -}}
