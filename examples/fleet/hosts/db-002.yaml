datum: v1alpha1
type: Host
name: db-002
labels:
  environment: staging
  site: frankfurt
  role: database
  architecture: amd64
  os: rhel
