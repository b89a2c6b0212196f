datum: v1alpha1
type: Host
name: edge-001
labels:
  environment: staging
  site: london
  role: edge
  architecture: arm64
  os: alpine
