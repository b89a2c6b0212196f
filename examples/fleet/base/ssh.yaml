datum: v1alpha1
type: Package
name: openssh-server
---
datum: v1alpha1
type: File
name: sshd-config
# The administrators must be able to log in before anybody else is shut out.
requires:
  - Package[openssh-server]
  - User[*]
desired:
  path: /etc/ssh/sshd_config.d/10-fleet.conf
  template: files/sshd.conf.tmpl
  owner: root
  group: root
  mode: "0600"
  validate: sshd
---
datum: v1alpha1
type: Service
name: ssh
reloadOn:
  - File[sshd-config]
desired:
  state: running
  enabled: true
