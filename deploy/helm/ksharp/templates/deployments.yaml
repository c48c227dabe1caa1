{{- $config := include "ksharp.config" . | fromYaml }}
{{- $pod := .Values.pod }}
{{- /* `helm upgrade --reuse-values` leaves out the values that an earlier chart lacked. */}}
{{- $embed := .Values.embed | default dict }}
{{- range $name, $service := include "ksharp.services" . | fromYaml }}
{{- $report := eq $name "report" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "ksharp.fullname" $ }}-{{ $name }}
  labels:
    {{- include "ksharp.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  {{- if not (and $.Values.keda.enabled $service.group) }}
  replicas: {{ int $service.size.replicas }}
  {{- end }}
  # A new pod must reach Kafka before an old one goes. A new merger waits as a standby.
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "ksharp.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- include "ksharp.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
        {{- with $pod.labels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464" }}
      {{- with merge (dict) $pod.annotations (ternary (dict) $scrape (or $report $.Values.podMonitor.enabled)) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "ksharp.fullname" $ }}
      automountServiceAccountToken: false
      # A Service named ksharp would otherwise add KSHARP_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int $pod.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        {{- with $pod.user }}
        runAsUser: {{ int . }}
        runAsGroup: {{ int . }}
        fsGroup: {{ int . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "ksharp.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $name }}
      {{- range $key, $value := pick $pod "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: ksharp
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [ksharp, {{ $service.command }}{{ if $report }}, --serve, --listen, "{{ $pod.listenHost }}:8484"{{ end }}]
          env:
            {{- /* The report shows the k of the newest result, which trails a change of the setting. */}}
            {{- $settings := omit $config.settings (ternary "k" "" $report) }}
            {{- include "ksharp.env" (dict "settings" $settings "env" $config.env) | trim | nindent 12 }}
            {{- with $service.tier }}
            - name: KSHARP_TIER
              value: {{ quote . }}
            {{- end }}
            {{- with $pod.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- if $report }}
          ports:
            - {name: http, containerPort: 8484}
          # Not over HTTP, since a request for the page reads the merger's whole state.
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 150}
          livenessProbe: {tcpSocket: {port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {tcpSocket: {port: http}, periodSeconds: 5, timeoutSeconds: 5}
          {{- else }}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ if $config.settings.embed }}450{{ else }}60{{ end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          resources: {{- include "ksharp.resources" (dict "service" $service "settings" $config.settings "embed" $embed) | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $config.files }}
            - {name: secrets, mountPath: /etc/ksharp/secrets, readOnly: true}
            {{- end }}
            {{- if $embed.volume }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
      volumes:
        # On disk, since files in memory would count against the limit.
        - {name: tmp, emptyDir: {}}
        {{- with $embed.volume }}
        - {{ merge (dict "name" "models") . | toJson }}
        {{- end }}
        {{- with $config.files }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $setting, $source := . }}
              - secret:
                  name: {{ quote $source.name }}
                  items: [{key: {{ quote $source.key }}, path: {{ $setting }}}]
              {{- end }}
        {{- end }}
{{- end }}
