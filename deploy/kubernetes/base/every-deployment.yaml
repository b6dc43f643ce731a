# What the four deployments share.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  replicas: 2
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # Or a Service named agentstep would set AGENTSTEP_* variables, which are read as flags.
      enableServiceLinks: false
      # The preStop pause, --drain, and 30 seconds for writes in flight.
      terminationGracePeriodSeconds: 50
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agentstep
          image: agentstep
          env:
            - {name: AGENTSTEP_AUTH, value: "true"}
            - {name: AGENTSTEP_GRPC, value: "0.0.0.0:9090"}
            - {name: AGENTSTEP_METRICS, value: "0.0.0.0:9464"}
            - {name: AGENTSTEP_SERVICE_TOKEN, valueFrom: {secretKeyRef: {name: agentstep, key: service-token}}}
          ports:
            - {name: grpc, containerPort: 9090}
            - {name: metrics, containerPort: 9464}
          # A process answers only once it has migrated, or has reached the other services.
          startupProbe: {grpc: {port: 9090, service: liveness}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {grpc: {port: 9090, service: liveness}, timeoutSeconds: 5}
          readinessProbe: {grpc: {port: 9090}, periodSeconds: 5, timeoutSeconds: 3}
          # Callers need a moment to learn that the pod is going.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
