# Made by `make manifests` from the chart, with bootstrapServers=kafka:9092,topic=vectors,k=100,dim=128.
---
# Source: ksharp/templates/disruption-budgets.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ksharp-merger
  labels:
    app.kubernetes.io/name: ksharp
    app.kubernetes.io/instance: "ksharp"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  # A Kafka outage makes every pod unready, and must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ksharp
      app.kubernetes.io/instance: "ksharp"
      app.kubernetes.io/component: merger
---
# Source: ksharp/templates/disruption-budgets.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ksharp-worker
  labels:
    app.kubernetes.io/name: ksharp
    app.kubernetes.io/instance: "ksharp"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  # A Kafka outage makes every pod unready, and must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ksharp
      app.kubernetes.io/instance: "ksharp"
      app.kubernetes.io/component: worker
---
# Source: ksharp/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ksharp
  labels:
    app.kubernetes.io/name: ksharp
    app.kubernetes.io/instance: "ksharp"
    app.kubernetes.io/version: "0.3.0"
automountServiceAccountToken: false
---
# Source: ksharp/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ksharp-merger
  labels:
    app.kubernetes.io/name: ksharp
    app.kubernetes.io/instance: "ksharp"
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: merger
spec:
  replicas: 1
  # A new pod must reach Kafka before an old one goes. A new merger waits as a standby.
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ksharp
      app.kubernetes.io/instance: "ksharp"
      app.kubernetes.io/component: merger
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ksharp
        app.kubernetes.io/instance: "ksharp"
        app.kubernetes.io/version: "0.3.0"
        app.kubernetes.io/component: merger
      annotations:
        prometheus.io/port: "9464"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: ksharp
      automountServiceAccountToken: false
      # A Service named ksharp would otherwise add KSHARP_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ksharp
              app.kubernetes.io/instance: "ksharp"
              app.kubernetes.io/component: merger
      containers:
        - name: ksharp
          image: "ksharp:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [ksharp, merger]
          env:
            - name: KSHARP_BOOTSTRAP_SERVERS
              value: "kafka:9092"
            - name: KSHARP_DIM
              value: "128"
            - name: KSHARP_K
              value: "100"
            - name: KSHARP_LISTEN
              value: "0.0.0.0:9464"
            - name: KSHARP_TOPIC
              value: "vectors"
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "250m"
              memory: 626Mi
            limits:
              cpu: "1"
              memory: 626Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # On disk, since files in memory would count against the limit.
        - {name: tmp, emptyDir: {}}
---
# Source: ksharp/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ksharp-worker
  labels:
    app.kubernetes.io/name: ksharp
    app.kubernetes.io/instance: "ksharp"
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  # A new pod must reach Kafka before an old one goes. A new merger waits as a standby.
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ksharp
      app.kubernetes.io/instance: "ksharp"
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ksharp
        app.kubernetes.io/instance: "ksharp"
        app.kubernetes.io/version: "0.3.0"
        app.kubernetes.io/component: worker
      annotations:
        prometheus.io/port: "9464"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: ksharp
      automountServiceAccountToken: false
      # A Service named ksharp would otherwise add KSHARP_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ksharp
              app.kubernetes.io/instance: "ksharp"
              app.kubernetes.io/component: worker
      containers:
        - name: ksharp
          image: "ksharp:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [ksharp, worker]
          env:
            - name: KSHARP_BOOTSTRAP_SERVERS
              value: "kafka:9092"
            - name: KSHARP_DIM
              value: "128"
            - name: KSHARP_K
              value: "100"
            - name: KSHARP_LISTEN
              value: "0.0.0.0:9464"
            - name: KSHARP_TOPIC
              value: "vectors"
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "250m"
              memory: 690Mi
            limits:
              cpu: "1"
              memory: 690Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # On disk, since files in memory would count against the limit.
        - {name: tmp, emptyDir: {}}
