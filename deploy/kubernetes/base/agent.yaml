apiVersion: v1
kind: ServiceAccount
metadata: {name: agent}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      serviceAccountName: agent
      containers:
        - name: agentstep
          args: [serve, --services=agent, "--http=0.0.0.0:8080", "--runs-addr=runs:9090", "--tools-addr=tools:9090", "--template-addr=template:9090"]
          ports: [{name: http, containerPort: 8080}]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: agent}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: agent}}}
---
apiVersion: v1
kind: Service
metadata: {name: agentstep}
spec:
  selector: {app: agent}
  ports: [{name: http, port: 8080, appProtocol: http}, {name: grpc, port: 9090, appProtocol: grpc}]
