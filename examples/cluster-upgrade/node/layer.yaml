datum: v1alpha1
type: Layer
name: node
match:
  labels: {kedge/ring: cluster}
values:
  shop_version: "1.0"
  # How long the load balancer takes to notice, and open requests to finish.
  drain_seconds: 2
  health_timeout: 60s
