apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default}
spec: {mtls: {mode: STRICT}}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: runs}
spec:
  selector: {matchLabels: {app: runs}}
  rules: [{from: [{source: {principals: [cluster.local/ns/agentstep/sa/agent]}}]}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: template}
spec:
  selector: {matchLabels: {app: template}}
  rules: [{from: [{source: {principals: [cluster.local/ns/agentstep/sa/agent]}}]}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: tools}
spec:
  selector: {matchLabels: {app: tools}}
  rules: [{from: [{source: {principals: [cluster.local/ns/agentstep/sa/agent]}}]}]
---
# Streams and runs last as long as they need, so these routes keep Istio's default of no timeout.
# Its default retries are off: the services retry what is safe, and a request with no requestId is not.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: agentstep}
spec:
  hosts: [agentstep]
  http:
    - {match: [{port: 8080}], route: [{destination: {host: agentstep, port: {number: 8080}}}], retries: {attempts: 0}}
    - {match: [{port: 9090}], route: [{destination: {host: agentstep, port: {number: 9090}}}], retries: {attempts: 0}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: runs}
spec:
  hosts: [runs]
  http: [{route: [{destination: {host: runs}}], retries: {attempts: 0}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: tools}
spec:
  hosts: [tools]
  http: [{route: [{destination: {host: tools}}], retries: {attempts: 0}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sidecars}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 15020}] # merged metrics
  egress:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}}]
      ports: [{port: 15012}]
