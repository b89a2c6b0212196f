datum: v1alpha1
type: Host
name: web-002
labels:
  environment: staging
  site: frankfurt
  role: web
  architecture: amd64
  os: ubuntu
