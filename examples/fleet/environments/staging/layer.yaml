datum: v1alpha1
type: Layer
name: environment-staging
precedence: 10
match:
  labels:
    environment: staging
values:
  notice: This is staging. Releases arrive here first.
  domain: staging.example.com
