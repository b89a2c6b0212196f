# What Alpine names differently, and an OpenRC script in place of the systemd unit.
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
type: Package
name: telnet
desired:
  name: inetutils-telnet
---
datum: v1alpha1
type: File
name: node-exporter-unit
desired:
  path: /etc/init.d/node-exporter
  template: files/node-exporter.openrc.tmpl
  mode: "0755"
  validate: none
