# Prometheus alert rules for any number of pipelines. docs/reference/monitoring.md says what to do about each.
# Every selector starts with the same pipeline matcher, which the chart narrows to one release.
groups:
  - name: ksharp
    rules:
      - alert: KsharpAbsent
        expr: absent(ksharp_ready{pipeline=~".+"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No ksharp service is being scraped.
          description: Look at the pods' logs, then at the targets in Prometheus.

      - alert: KsharpNotReady
        expr: ksharp_ready{pipeline=~".+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.role }} of {{ $labels.pipeline }} cannot reach Kafka.
          description: Its log names the failure. It recovers by itself once Kafka answers.

      # Such a role is ready between its failures, so KsharpNotReady misses it.
      - alert: KsharpNoCommits
        expr: |
          increase(ksharp_recoveries_total{pipeline=~".+"}[5m]) > 0
          unless ignoring (outcome)
          increase(ksharp_transactions_total{pipeline=~".+", outcome="committed"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A {{ $labels.role }} of {{ $labels.pipeline }} keeps failing and commits nothing.
          description: Its log names the failure, such as a Schema Registry that is away.

      - alert: KsharpNoActiveMerger
        expr: |
          group by (namespace, pipeline) (last_over_time(ksharp_ready{pipeline=~".+"}[1h]))
          unless max by (namespace, pipeline) (ksharp_merger_active{pipeline=~".+"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has no active merger."
          description: Read the merger's log. Summaries wait in Kafka meanwhile.

      # With no workers there is no lag series, and a busy stream would pass for an idle one.
      - alert: KsharpNoWorkers
        expr: |
          group by (namespace, pipeline) (last_over_time(ksharp_ready{pipeline=~".+"}[1h]))
          unless sum by (namespace, pipeline) (
            ksharp_assigned_partitions{pipeline=~".+", role="worker"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker reads the vectors of {{ $labels.pipeline }}.
          description: Read the workers' logs. Vectors wait in Kafka until their retention ends.

      - alert: KsharpNoLabellers
        expr: |
          group by (namespace, pipeline) (
            last_over_time(ksharp_ready{pipeline=~".+", role="labeller"}[1h])
          )
          unless sum by (namespace, pipeline) (
            ksharp_assigned_partitions{pipeline=~".+", role="labeller"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The labellers of {{ $labels.pipeline }} have stopped.
          description: Read their logs. Labelling resumes where it stopped.

      - alert: KsharpLabellerWaits
        expr: max by (namespace, pipeline) (ksharp_model_wait_seconds{pipeline=~".+"}) > 300
        labels: {severity: warning}
        annotations:
          summary: A labeller of {{ $labels.pipeline }} has waited 5 minutes for a new model.
          description: Its log names the model. Check the workers and the merger, and their lag.

      # Age is measured from the newest vector, not from now, so an idle stream is never stale.
      - alert: KsharpStaleCenters
        expr: |
          max by (namespace, pipeline) (
            ksharp_last_vector_timestamp_seconds{pipeline=~".+", role="worker"}
          )
          unless
          max by (namespace, pipeline) (
            ksharp_last_vector_timestamp_seconds{pipeline=~".+", role="worker"}
          )
          - max by (namespace, pipeline) (ksharp_last_result_timestamp_seconds{pipeline=~".+"})
          < 300
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The centers of {{ $labels.pipeline }} have fallen behind its vectors.
          description: Check the merger's log and lag, and the workers of any further tier.

      # Lag is a sawtooth, as chunks fill and commit, so this watches its floor.
      - alert: KsharpLagGrowing
        expr: |
          min_over_time(
            sum by (namespace, pipeline, role) (ksharp_lag_records{pipeline=~".+"})[10m:30s]
          )
          - min_over_time(
            sum by (namespace, pipeline, role) (ksharp_lag_records{pipeline=~".+"})[10m:30s]
            offset 10m
          )
          > 0.05 * sum by (namespace, pipeline, role) (
            increase(ksharp_records_total{pipeline=~".+"}[10m])
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} role of {{ $labels.pipeline }} is falling behind.
          description: Add replicas, up to the partition count. For the merger, add a tier.

      - alert: KsharpRejects
        expr: |
          sum by (namespace, pipeline, role) (rate(ksharp_rejects_total{pipeline=~".+"}[10m]))
          / sum by (namespace, pipeline, role) (rate(ksharp_records_total{pipeline=~".+"}[10m]))
          > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.role }} role of {{ $labels.pipeline }} rejects
            {{ $value | humanizePercentage }} of its records.
          description: Run `ksharp rejects` for the reasons and examples.

      # Records are often found missing at start, before the first scrape, which increase() misses.
      - alert: KsharpMissedRecords
        expr: |
          sum by (namespace, pipeline, role) (
            increase(ksharp_records_total{pipeline=~".+", outcome="missed"}[1h]) > 0
            or (
              ksharp_records_total{pipeline=~".+", outcome="missed"} > 0
              unless ksharp_records_total{pipeline=~".+", outcome="missed"} offset 1h
            )
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records before a {{ $labels.role }} of {{ $labels.pipeline }} read them.
          description: Raise the topic's retention, or add replicas. The log names the offsets.

      # Tiers reorder summaries, so a gap counts only once it stands still. It then stays for good.
      - alert: KsharpNewGap
        expr: |
          max by (namespace, pipeline) (
            ksharp_gap_offsets{pipeline=~".+"} > 0
            and changes(ksharp_gap_offsets{pipeline=~".+"}[10m]) == 0
          )
          unless
          max by (namespace, pipeline) (ksharp_gap_offsets{pipeline=~".+"})
          <= max by (namespace, pipeline) (ksharp_gap_offsets{pipeline=~".+"} offset 2h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Summaries of {{ $labels.pipeline }} never reached the merger.
          description: The merger's log names the offsets. Look for a tier that has no workers.

      - alert: KsharpCountedTwice
        expr: max by (namespace, pipeline) (ksharp_overlap_offsets{pipeline=~".+"}) > 0
        labels: {severity: critical}
        annotations:
          summary: Summaries of {{ $labels.pipeline }} cover some records more than once.
          description: Find what replayed its summaries, then start over under a new name.

      # The margin of 20 keeps chance from raising it on a slow stream.
      - alert: KsharpOutliers
        expr: |
          sum by (namespace, pipeline) (increase(ksharp_outliers_total{pipeline=~".+"}[5m]))
          > 20 + 5 * sum by (namespace, pipeline) (
            increase(ksharp_expected_outliers_total{pipeline=~".+"}[5m])
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has over five times its usual share of outliers."
          description: The `why` of their labels names the fields that differ.

      # The labeller exports only the sources whose outliers are too many to be chance.
      - alert: KsharpSourceOutliers
        expr: |
          max by (namespace, pipeline, source, field) (ksharp_source_outliers{pipeline=~".+"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has had {{ $value }} outliers, most in {{ $labels.field }}."
          description: Run `ksharp outliers --since 1h` for the incidents of {{ $labels.pipeline }}.

      # On a backlog, the sources of a partition that lags seem silent for a while.
      - alert: KsharpSourceSilent
        expr: |
          max by (namespace, pipeline, source) (ksharp_source_silent_seconds{pipeline=~".+"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has sent nothing for {{ $value | humanizeDuration }}."
          description: Run `ksharp status` for the silent sources of {{ $labels.pipeline }}.

      # The count is part of the merger's state, so only a rise is news.
      - alert: KsharpTooManySources
        expr: |
          max by (namespace, pipeline) (ksharp_excess_readings{pipeline=~".+"})
          > min by (namespace, pipeline) (min_over_time(ksharp_excess_readings{pipeline=~".+"}[30m]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has more sources than it can keep baselines for."
          description: Check that --baseline-by names a source, not a reading. Or split the fleet with --where.

      # On heavy tails one record can move the cost, so the fit must have been poor as well.
      # A flood hardly moves the cost of a long history: the last part looks at new vectors alone.
      - alert: KsharpCostJump
        expr: |
          max by (namespace, pipeline, model) (
            ksharp_result_cost_bound{pipeline=~".+"} / (ksharp_result_weight{pipeline=~".+"} > 0)
          )
          > 1.5 * avg_over_time(
            max by (namespace, pipeline, model) (
              ksharp_result_cost_bound{pipeline=~".+"} / (ksharp_result_weight{pipeline=~".+"} > 0)
            )[1h:1m] offset 30m
          )
          and max by (namespace, pipeline, model) (
            max_over_time(ksharp_result_fit_ratio{pipeline=~".+"}[1h])
          ) > 2
          or max by (namespace, pipeline, model) (
            ksharp_result_fit_ratio{pipeline=~".+"} > 4
            and time() - ksharp_result_timestamp_seconds{pipeline=~".+"} < 300
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cost per vector of {{ $labels.pipeline }}, model {{ $labels.model }}, has jumped.
          description: Look for a flood, a change of units or a new embedding model upstream.

      # An idle model keeps its last ratio, so only fresh results count.
      - alert: KsharpDrift
        expr: |
          max by (namespace, pipeline, model) (
            ksharp_result_fit_ratio{pipeline=~".+"} > 2
            and time() - ksharp_result_timestamp_seconds{pipeline=~".+"} < 300
          )
        for: 15m
        labels: {severity: info}
        annotations:
          summary: New vectors fit {{ $labels.pipeline }}, model {{ $labels.model }}, poorly.
          description: If the change is real, forget sooner with a half-life or window, or raise k.

      - alert: KsharpSuddenDrift
        expr: |
          time() - max by (namespace, pipeline, model) (
            ksharp_result_change_point_timestamp_seconds{pipeline=~".+"}
          ) < 3600
        labels: {severity: warning}
        annotations:
          summary: The vectors of {{ $labels.pipeline }}, model {{ $labels.model }}, have suddenly changed.
          description: Look upstream for a new embedding model, other units or a new source.

      - alert: KsharpAtMaxK
        expr: max by (namespace, pipeline, model) (ksharp_result_at_max_k{pipeline=~".+"}) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.pipeline }}, model {{ $labels.model }}, has as many clusters as it may.'
          description: Raise --max-k, and the memory with it, so that groups need not share a cluster.

      - alert: KsharpRetrain
        expr: max by (namespace, pipeline, model) (ksharp_result_stale{pipeline=~".+"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pinned or given centers of {{ $labels.pipeline }}, model {{ $labels.model }}, are stale.
          description: Rebuild what uses them from the live centers, and pin those.

      - alert: KsharpEmerging
        expr: |
          time() - max by (namespace, pipeline, model, name) (
            ksharp_event_timestamp_seconds{pipeline=~".+", event="emerged"}
          ) < 1800
        labels: {severity: info}
        annotations:
          summary: 'Records unlike any before have come into {{ $labels.pipeline }}{{ with $labels.name }}: {{ . }}{{ end }}.'
          description: Run `ksharp centers`, or read the events topic, for what they are.

      - alert: KsharpSpike
        expr: |
          time() - max by (namespace, pipeline, model, name) (
            ksharp_event_timestamp_seconds{pipeline=~".+", event="spiked"}
          ) < 1800
        labels: {severity: info}
        annotations:
          summary: 'A cluster of {{ $labels.pipeline }} is far above its usual share: {{ $labels.name }}.'
          description: Run `ksharp timeline`, or read the events topic, for how far and since when.
