{{- if (.Values.report).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ksharp.reportService" . }}
  labels: {{- include "ksharp.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector:
    {{- include "ksharp.selector" . | nindent 4 }}
    app.kubernetes.io/component: report
  ports: [{name: http, port: 8484, targetPort: http}]
---
# The page has no login, so this does not wait for networkPolicy.enabled.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ksharp.fullname" . }}-report
  labels: {{- include "ksharp.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ksharp.selector" . | nindent 6 }}
      app.kubernetes.io/component: report
  policyTypes: [Ingress]
  {{- with .Values.report.from }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
{{- end }}
