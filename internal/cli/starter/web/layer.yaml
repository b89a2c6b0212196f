# This layer applies to hosts with the label role: web, and overrides layers of lower precedence.
# Try it: kedge render --label role=web
datum: v1alpha1
type: Layer
name: web
precedence: 10
match:
  labels:
    role: web
values:
  purpose: serving web pages
