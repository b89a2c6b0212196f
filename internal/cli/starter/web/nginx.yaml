datum: v1alpha1
type: Package
name: nginx
---
datum: v1alpha1
type: Service
name: nginx
requires:
  - Package[nginx]
desired:
  state: running
  enabled: true
