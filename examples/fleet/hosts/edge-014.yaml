datum: v1alpha1
type: Host
name: edge-014
labels:
  environment: production
  site: frankfurt
  role: edge
  architecture: arm64
  os: alpine
