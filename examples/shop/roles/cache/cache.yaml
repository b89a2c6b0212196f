type: Layer
name: cache
match: {labels: {role: cache}}
---
type: Redis
name: main
desired:
  listen: ["{{ labels.address }}"]
  password: cache_password
  settings: {maxmemory: 256mb, maxmemory-policy: allkeys-lru}
---
type: Firewall
name: main
desired: {allow: {redis: 6379}}
