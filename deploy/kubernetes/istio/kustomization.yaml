apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agentstep
resources: [../base, mesh.yaml]
patches:
  # The sidecar's init container needs more than the restricted level allows, unless Istio's CNI is installed.
  - target: {kind: Namespace}
    patch: |
      - {op: replace, path: /metadata/labels, value: {istio-injection: enabled, pod-security.kubernetes.io/warn: restricted}}
  # The sidecar balances, so the services need no list of replicas.
  - target: {kind: Service, labelSelector: reach=internal}
    patch: |
      - {op: remove, path: /spec/clusterIP}
  # The sidecar must be there before the process, and outlast its drain.
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/metadata/annotations/proxy.istio.io~1config
        value: "{holdApplicationUntilProxyStarts: true, terminationDrainDuration: 45s}"
