# For every pod: nothing but DNS, metrics and traces, unless a policy below allows it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: every-pod}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 9464}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 4317}, {port: 4318}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clients-to-agent}
spec:
  podSelector: {matchLabels: {app: agent}}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {agentstep-client: "true"}}}]
      ports: [{port: 8080}, {port: 9090}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: agent-to-services}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [runs, template, tools]}]}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: agent}}}]
      ports: [{port: 9090}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: runs-to-postgres}
spec:
  podSelector: {matchLabels: {app: runs}}
  policyTypes: [Egress]
  egress: [{ports: [{port: 5432}]}]
---
# Providers and tools can be anywhere but at the link-local addresses of a cloud's metadata.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-providers-and-tools}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [agent, tools]}]}
  policyTypes: [Egress]
  egress:
    - to: [{namespaceSelector: {}}, {ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}}]
