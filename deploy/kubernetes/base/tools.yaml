apiVersion: v1
kind: ServiceAccount
metadata: {name: tools}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tools}
spec:
  selector: {matchLabels: {app: tools}}
  template:
    metadata: {labels: {app: tools}}
    spec:
      serviceAccountName: tools
      containers:
        - name: agentstep
          args: [serve, --services=tools]
          env:
            - {name: AGENTSTEP_DATABASE, valueFrom: {secretKeyRef: {name: agentstep, key: database}}}
            - {name: AGENTSTEP_SECRET_KEY, valueFrom: {secretKeyRef: {name: agentstep, key: secret-key}}}
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 4Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tools}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: tools}}}
---
apiVersion: v1
kind: Service
metadata: {name: tools, labels: {reach: internal}}
spec:
  clusterIP: None # so that DNS lists every replica
  selector: {app: tools}
  ports: [{name: grpc, port: 9090, appProtocol: grpc}]
