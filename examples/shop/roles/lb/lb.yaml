type: Layer
name: lb
match: {labels: {role: lb}}
---
type: Haproxy
name: main
desired:
  proxies:
    http: {port: 80, servers: "{{ values.web }}", check: /healthz}
    https: {port: 443, servers: "{{ values.web }}", mode: tcp}
---
type: Firewall
name: main
desired: {allow: {http: 80, https: 443}}
