{{/* Made by `make manifests` from ksharp/pipeline/memory.py. */}}

{{/* Takes `settings`, `role`, `tier` and the embedding model's `sizeMiB`. */}}
{{- define "ksharp.peakBytes" -}}
{{- $auto := (eq (toString (dig "k" "" .settings)) (toString "auto")) -}}
{{- $max_k := (ternary (dig "k" "" .settings) (dig "max-k" 256 .settings) (not (eq (toString (dig "k" "" .settings)) (toString "auto")))) -}}
{{- $adaptable := (and (eq (toString (dig "cells" "" .settings)) (toString "")) (eq (toString (dig "reducer" "adaptive" .settings)) (toString "adaptive"))) -}}
{{- $affordable := (max 2 (div 16777216 (mul $max_k (dig "dim" "" .settings)))) -}}
{{- $least := (min 2048 (div 8388608 (dig "dim" "" .settings))) -}}
{{- $cells := (or (dig "cells" "" .settings) (ternary (ternary (max $least (mul (min 8 $affordable) $max_k)) $max_k (not (eq (toString (dig "reducer" "adaptive" .settings)) (toString "kmeans++")))) (mul $max_k (len (printf "%b" (sub (max 8 (mul $max_k $max_k $max_k)) 1)))) (not (eq (toString (dig "reducer" "adaptive" .settings)) (toString "kmeans#"))))) -}}
{{- $affordable2 := (max 2 (div 16777216 (mul $max_k (dig "dim" "" .settings)))) -}}
{{- $least2 := (min 2048 (div 8388608 (dig "dim" "" .settings))) -}}
{{- $unit := (max $cells (ternary (ternary (max $least2 (mul (min 8 $affordable2) $max_k)) $max_k (not (eq (toString "adaptive") (toString "kmeans++")))) (mul $max_k (len (printf "%b" (sub (max 8 (mul $max_k $max_k $max_k)) 1)))) (not (eq (toString "adaptive") (toString "kmeans#"))))) -}}
{{- $levels := (or (dig "levels" "" .settings) 3) -}}
{{- $least3 := (max (mul 2 $unit) (min (mul 8 $unit) (div (mul 2 25165824) (dig "dim" "" .settings)))) -}}
{{- $chunk_size := (or (dig "chunk-size" "" .settings) (max $least3 (min 131072 (div 25165824 (dig "dim" "" .settings))))) -}}
{{- $roomy := (max (mul 4 $unit) (min (mul 12 $unit) (div 12582912 (dig "dim" "" .settings)))) -}}
{{- $cell_budget := (or (dig "cell-budget" "" .settings) (div (mul $roomy (max $levels 3)) 3)) -}}
{{- $unguided := (min $chunk_size (mul 80 $max_k) (mul 4 $cell_budget)) -}}
{{- $opening_cells := (ternary $cells (max (div $cell_budget 2) $unguided) (not $adaptable)) -}}
{{- $_models := (ternary 1 (dig "max-models" 10000 .settings) (not (dig "model-by" "" .settings))) -}}
{{- $_history := (mul (dig "history-mib" 64 .settings) 1048576) -}}
{{- $_row := (mul (add (dig "dim" "" .settings) 16) 8) -}}
{{- $_cell := (mul $_row (ternary 2 1 (not (eq (toString (dig "reducer" "adaptive" .settings)) (toString "adaptive"))))) -}}
{{- $_text := (mul 1100 (not (not (or (dig "text-field" "" .settings) (dig "embed" "" .settings))))) -}}
{{- $_fields := (mul 1100 (not (not (dig "keep" "" .settings)))) -}}
{{- $_piece := (mul 2048 (not (not (dig "model-by" "" .settings)))) -}}
{{- $fleet := (not (not (dig "baseline-by" "" .settings))) -}}
{{- $_piece2 := (add $_piece (mul (add (mul 6 $_row) 320) $fleet)) -}}
{{- $_baselines := (mul (mul (mul (min 16384 (div 524288 (dig "dim" "" .settings))) 24) (add (mul 8 (dig "dim" "" .settings)) 64)) $fleet) -}}
{{- $models := $_models -}}
{{- $readable := (not (not (or $_text $_fields))) -}}
{{- $rows := (ternary 4096 12288 (not true)) -}}
{{- $wanted := (max $rows (div 1048576 (dig "dim" "" .settings)) (mul 4 $max_k)) -}}
{{- $one_sample := (int64 (mulf 1.5 (add (max 16 (min $wanted (div $cell_budget 2))) (mul (mul (mul $readable 4) 2) $max_k)))) -}}
{{- $rows2 := (ternary 4096 12288 (not true)) -}}
{{- $wanted2 := (max $rows2 (div 1048576 (dig "dim" "" .settings)) (mul 4 $max_k)) -}}
{{- $floors := (mul $models (int64 (mulf 1.5 (add (min (max 16 (min $wanted2 (div $cell_budget 2))) (max 16 (mul 4 $max_k))) (mul (mul (mul $readable 4) 2) $max_k))))) -}}
{{- $sampled := (max $floors (min (mul $models $one_sample) (max $one_sample (mul $cell_budget (max 1 (min 12 (div 384 (dig "dim" "" .settings)))))))) -}}
{{- $documents := (mul (mul (mul $models $max_k) 3) (add (add $_row $_text) $_fields)) -}}
{{- $panes := (mul (ternary 1 $models (not (dig "model-by" "" .settings))) (include "ksharp.panes" .settings)) -}}
{{- $counted := (min (max $cell_budget (mul $panes (ternary (min $cells (mul 8 $max_k)) $cells (not (ne (toString (dig "reducer" "adaptive" .settings)) (toString "adaptive")))))) (mul $models 65536)) -}}
{{- $panes2 := (mul (ternary 1 $models (not (dig "model-by" "" .settings))) (include "ksharp.panes" .settings)) -}}
{{- $model := (add 32768 (mul $max_k (add (mul 16 $_row) (mul 8 (add $_text $_fields))))) -}}
{{- $labels := (min 262144 (div 16777216 (dig "dim" "" .settings))) -}}
{{- $baselines := (mul 6 $_baselines) -}}
{{- $runs := (mul (mul (mul 4 512) (dig "dim" "" .settings)) 200) -}}
{{- $chunks := (ternary 2 4 (not (or (dig "model-by" "" .settings) (dig "window" "" .settings)))) -}}
{{- $guide := (mul 2 $cells) -}}
{{- $summary := (max (mul 2 $cells) $opening_cells) -}}
{{- $cells2 := (add (add (mul $chunks $chunk_size) $guide) $summary) -}}
{{- $per_vector := (add (add $_piece2 $_text) $_fields) -}}
{{- $runs2 := (mul (mul (mul 4 512) (dig "dim" "" .settings)) 200) -}}
{{- $held := (mul 16 $cells) -}}
{{- $cells3 := (add (mul 3 $held) $cell_budget) -}}
{{- $each := (add (add (add (add $_piece2 $_row) $_text) $_fields) (mul 4 512)) -}}
{{- int64 (ternary (ternary (ternary (add 335544320 (add (mul $cells3 $_cell) (mul $held $each))) (add (add 335544320 (add (add 67108864 (mul $cells2 $_cell)) (mul $chunk_size $per_vector))) (ternary (add (add (add 67108864 33554432) (mul (mul 2 .sizeMiB) 1048576)) $runs2) 0 (not (not (dig "embed" "" .settings))))) (not (eq (toString .tier) (toString 1)))) (add (add 335544320 (add (add $baselines (mul $_models $model)) (mul $labels (add 512 $_fields)))) (ternary (add (add (add 67108864 33554432) (mul (mul 2 .sizeMiB) 1048576)) $runs) 0 (not (not (dig "embed" "" .settings))))) (not (eq (toString .role) (toString "labeller")))) (add 335544320 (add (add (add (add (add (add (add (add (mul (add (mul 4 (max $cell_budget (mul $panes2 (ternary (min $cells (mul 8 $max_k)) $cells (not (ne (toString (dig "reducer" "adaptive" .settings)) (toString "adaptive"))))))) (mul 8 $cells)) $_cell) (mul (mul 2 (add $sampled $one_sample)) (add (add $_row $_text) $_fields))) (mul (add (mul 2 $counted) (mul 6 (min $cell_budget 65536))) 512)) (mul (add $models (min $max_k 4096)) 20480)) (mul (mul $one_sample 12288) (not (not $_text)))) (mul $models (add 32768 (mul (include "ksharp.panes" .settings) 8192)))) (mul 7 $_baselines)) $documents) (mul (add $_history $documents) (not (not (or (dig "half-life" "" .settings) (dig "window" "" .settings))))))) (not (eq (toString .role) (toString "merger")))) -}}
{{- end -}}

{{/* Takes `settings`. */}}
{{- define "ksharp.chunkSize" -}}
{{- $auto := (eq (toString (dig "k" "" .settings)) (toString "auto")) -}}
{{- $max_k := (ternary (dig "k" "" .settings) (dig "max-k" 256 .settings) (not (eq (toString (dig "k" "" .settings)) (toString "auto")))) -}}
{{- $adaptable := (and (eq (toString (dig "cells" "" .settings)) (toString "")) (eq (toString (dig "reducer" "adaptive" .settings)) (toString "adaptive"))) -}}
{{- $affordable := (max 2 (div 16777216 (mul $max_k (dig "dim" "" .settings)))) -}}
{{- $least := (min 2048 (div 8388608 (dig "dim" "" .settings))) -}}
{{- $cells := (or (dig "cells" "" .settings) (ternary (ternary (max $least (mul (min 8 $affordable) $max_k)) $max_k (not (eq (toString (dig "reducer" "adaptive" .settings)) (toString "kmeans++")))) (mul $max_k (len (printf "%b" (sub (max 8 (mul $max_k $max_k $max_k)) 1)))) (not (eq (toString (dig "reducer" "adaptive" .settings)) (toString "kmeans#"))))) -}}
{{- $affordable2 := (max 2 (div 16777216 (mul $max_k (dig "dim" "" .settings)))) -}}
{{- $least2 := (min 2048 (div 8388608 (dig "dim" "" .settings))) -}}
{{- $unit := (max $cells (ternary (ternary (max $least2 (mul (min 8 $affordable2) $max_k)) $max_k (not (eq (toString "adaptive") (toString "kmeans++")))) (mul $max_k (len (printf "%b" (sub (max 8 (mul $max_k $max_k $max_k)) 1)))) (not (eq (toString "adaptive") (toString "kmeans#"))))) -}}
{{- $levels := (or (dig "levels" "" .settings) 3) -}}
{{- $least3 := (max (mul 2 $unit) (min (mul 8 $unit) (div (mul 2 25165824) (dig "dim" "" .settings)))) -}}
{{- $chunk_size := (or (dig "chunk-size" "" .settings) (max $least3 (min 131072 (div 25165824 (dig "dim" "" .settings))))) -}}
{{- $roomy := (max (mul 4 $unit) (min (mul 12 $unit) (div 12582912 (dig "dim" "" .settings)))) -}}
{{- $cell_budget := (or (dig "cell-budget" "" .settings) (div (mul $roomy (max $levels 3)) 3)) -}}
{{- $unguided := (min $chunk_size (mul 80 $max_k) (mul 4 $cell_budget)) -}}
{{- $opening_cells := (ternary $cells (max (div $cell_budget 2) $unguided) (not $adaptable)) -}}
{{- int64 $chunk_size -}}
{{- end -}}
