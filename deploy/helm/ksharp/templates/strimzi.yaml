{{- $strimzi := .Values.strimzi }}
{{- $pipeline := include "ksharp.pipeline" . }}
{{- if and (or $strimzi.topics.enabled $strimzi.user.enabled) (not $strimzi.cluster) }}
{{- fail "Set strimzi.cluster to the name of the Kafka resource." }}
{{- end }}

{{- if $strimzi.topics.enabled }}
{{- $partitions := dict "summaries" 1 "rejects" 1 "progress" 1 "state" 1 "centers" 1 "history" 1 "events" 1 }}
{{- $labellers := include "ksharp.labellers" . | int }}
{{- if $labellers }}{{ $_ := set $partitions "labels" $strimzi.topics.partitions }}{{ end }}
{{- if and $labellers (contains "outliers" (include "ksharp.labelling" .)) }}{{ $_ := set $partitions "outliers" $strimzi.topics.partitions }}{{ end }}
{{- range $index, $_ := .Values.tiers }}
{{- $_ := set $partitions (printf "tier-%d" (add $index 2)) $strimzi.topics.partitions }}
{{- end }}
{{- range $suffix, $count := $partitions }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  {{- /* Strimzi cannot rename a topic, so a pipeline under a new name needs new resources. */}}
  name: {{ include "ksharp.fullname" $ }}-{{ $suffix }}-{{ sha256sum $pipeline | trunc 6 }}
  labels:
    {{- include "ksharp.labels" $ | nindent 4 }}
    strimzi.io/cluster: {{ quote $strimzi.cluster }}
  annotations:
    # Deleting the resource deletes the topic, and the model with it.
    helm.sh/resource-policy: keep
spec:
  topicName: {{ printf "%s.%s" $pipeline $suffix | quote }}
  partitions: {{ int $count }}
  replicas: {{ int $strimzi.topics.replicas }}
  config:
    min.insync.replicas: {{ sub $strimzi.topics.replicas 1 | max 1 | quote }}
    {{- if has $suffix (list "progress" "state" "centers" "history") }}
    cleanup.policy: compact
    segment.bytes: "16777216"
    segment.ms: "600000"
    min.cleanable.dirty.ratio: "0.3"
    max.compaction.lag.ms: "1200000"
    {{- else }}
    cleanup.policy: delete
    {{- if and $strimzi.user.enabled (or (eq $suffix "summaries") (hasPrefix "tier-" $suffix)) }}
    # Its reader deletes what is merged, so no outage is long enough to lose a summary.
    retention.ms: "-1"
    retention.bytes: "-1"
    segment.ms: "600000"
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}

{{- if $strimzi.user.enabled }}
{{- $prefix := printf "%s." $pipeline | quote }}
{{- /* A service that creates a topic of summaries then lifts its retention. */}}
{{- $trimming := ternary "[Delete]" "[Delete, AlterConfigs]" $strimzi.topics.enabled }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: {{ include "ksharp.fullname" . }}
  labels:
    {{- include "ksharp.labels" . | nindent 4 }}
    strimzi.io/cluster: {{ quote $strimzi.cluster }}
spec:
  authentication:
    type: {{ $strimzi.user.authentication }}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: {{ quote .Values.topic }}, patternType: literal}
        operations: [Read]
      - resource: {type: topic, name: {{ $prefix }}, patternType: prefix}
        operations: [Read, Write, DescribeConfigs{{ if not $strimzi.topics.enabled }}, Create{{ end }}]
      - resource: {type: topic, name: {{ printf "%s.summaries" $pipeline | quote }}, patternType: literal}
        operations: {{ $trimming }}
      - resource: {type: topic, name: {{ printf "%s.tier-" $pipeline | quote }}, patternType: prefix}
        operations: {{ $trimming }}
      - resource: {type: group, name: {{ $prefix }}, patternType: prefix}
        operations: [Read]
      - resource: {type: transactionalId, name: {{ $prefix }}, patternType: prefix}
        operations: [Write]
{{- end }}
