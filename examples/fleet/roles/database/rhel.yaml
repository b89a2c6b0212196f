# What RHEL names differently. Every other field comes from base.
datum: v1alpha1
type: Service
name: ssh
desired:
  name: sshd
---
datum: v1alpha1
type: Service
name: chrony
desired:
  name: chronyd
---
datum: v1alpha1
type: File
name: chrony-config
desired:
  path: /etc/chrony.conf
