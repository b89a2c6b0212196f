# Every machine.
datum: v1alpha1
type: Layer
name: base
values:
  # Each environment overrides this in the control plane.
  tier: local
---
datum: v1alpha1
type: File
name: motd
desired:
  path: /etc/motd
  mode: "0644"
  content: |
    {{ host }} is a {{ values.tier }} machine. Kedge undoes hand edits.
