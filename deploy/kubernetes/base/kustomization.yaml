apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agentstep
resources: [namespace.yaml, agent.yaml, runs.yaml, template.yaml, tools.yaml, network-policies.yaml]
patches:
  - {path: every-deployment.yaml, target: {kind: Deployment}}
images:
  - {name: agentstep, newName: registry.example/agentstep, newTag: dev}
