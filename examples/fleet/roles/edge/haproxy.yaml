datum: v1alpha1
type: Package
name: haproxy
---
datum: v1alpha1
type: File
name: haproxy-config
requires:
  - Package[haproxy]
desired:
  path: /etc/haproxy/haproxy.cfg
  template: files/haproxy.cfg.tmpl
  mode: "0644"
  validate: [haproxy, -c, -f, "%s"]
---
datum: v1alpha1
type: Service
name: haproxy
reloadOn:
  - File[haproxy-config]
desired:
  state: running
  enabled: true
