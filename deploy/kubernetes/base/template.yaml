apiVersion: v1
kind: ServiceAccount
metadata: {name: template}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: template}
spec:
  selector: {matchLabels: {app: template}}
  template:
    metadata: {labels: {app: template}}
    spec:
      serviceAccountName: template
      containers:
        - name: agentstep
          args: [serve, --services=template]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: template}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: template}}}
---
apiVersion: v1
kind: Service
metadata: {name: template, labels: {reach: internal}}
spec:
  clusterIP: None # so that DNS lists every replica
  selector: {app: template}
  ports: [{name: grpc, port: 9090, appProtocol: grpc}]
