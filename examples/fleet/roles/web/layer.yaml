datum: v1alpha1
type: Layer
name: role-web
precedence: 30
match:
  labels:
    role: web
values:
  vhosts:
    www: {}
    docs: {}
    shop:
      upstream: 127.0.0.1:8080
