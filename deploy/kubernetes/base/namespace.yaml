apiVersion: v1
kind: Namespace
metadata:
  name: agentstep
  labels: {pod-security.kubernetes.io/enforce: restricted}
