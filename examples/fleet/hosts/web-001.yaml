datum: v1alpha1
type: Host
name: web-001
labels:
  environment: production
  site: london
  role: web
  architecture: amd64
  os: ubuntu
