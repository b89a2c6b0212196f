datum: v1alpha1
type: Layer
name: edge
precedence: 10
match:
  labels: {kedge/ring: edge}
values:
  upstreams: [web-01.shop.example, web-02.shop.example]
---
datum: v1alpha1
type: File
name: upstreams
desired:
  path: /etc/shop-edge/upstreams.conf
  mode: "0644"
  content: |
    {{ range values.upstreams }}upstream {{ . }};
    {{ end }}
