datum: v1alpha1
type: Host
name: db-001
labels:
  environment: production
  site: london
  role: database
  architecture: amd64
  os: rhel
