# Three nodes, for a Postgres and a Redis that you provide. Create the Secret `doorbuster` first, and name your own
# copy of the image. See docs/guide/deploying.md.
# Postgres's certificate is verified. For a private CA, mount its file and add sslrootcert=FILE to the database URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doorbuster
spec:
  replicas: 3
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: doorbuster}
  template:
    metadata:
      labels: {app.kubernetes.io/name: doorbuster}
    spec:
      # The preStop pause, the handover, 15 s for open requests, and 5 s for the last commits.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # The Service's links would be DOORBUSTER_* variables, which a node warns of.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: doorbuster}
      containers:
        - name: node
          image: doorbuster:0.1.0
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: doorbuster}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # With IPv6, write http://[$(POD_IP)]:8080 and listen on [::]:8080.
            - {name: DOORBUSTER_ADVERTISE_URL, value: "http://$(POD_IP):8080"}
            - {name: DOORBUSTER_LISTEN, value: "0.0.0.0:8080"}
            - {name: DOORBUSTER_LOG_FORMAT, value: json}
          # A node answers nothing until it has migrated the database and joined.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 2
          # Patient: a frozen node's activities have moved long before, and a busy one must not be killed.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Proxies hear that a pod is leaving at about the time that the pod does.
            preStop:
              exec: {command: [sleep, "5"]}
          # No CPU limit: throttling would stall commits in a rush.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: doorbuster
spec:
  selector: {app.kubernetes.io/name: doorbuster}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: doorbuster
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: doorbuster}
