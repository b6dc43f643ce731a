apiVersion: v1
kind: ServiceAccount
metadata: {name: runs}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: runs}
spec:
  selector: {matchLabels: {app: runs}}
  template:
    metadata: {labels: {app: runs}}
    spec:
      serviceAccountName: runs
      containers:
        - name: agentstep
          args: [serve, --services=runs]
          env:
            - {name: AGENTSTEP_DATABASE, valueFrom: {secretKeyRef: {name: agentstep, key: database}}}
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: runs}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: runs}}}
---
apiVersion: v1
kind: Service
metadata: {name: runs, labels: {reach: internal}}
spec:
  clusterIP: None # so that DNS lists every replica
  selector: {app: runs}
  ports: [{name: grpc, port: 9090, appProtocol: grpc}]
