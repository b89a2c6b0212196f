datum: v1alpha1
type: Package
name: systemd-timesyncd
desired:
  state: absent
---
datum: v1alpha1
type: Package
name: chrony
# The two conflict under apt, and Kedge removes no package unless it is told to.
requires:
  - Package[systemd-timesyncd]
---
datum: v1alpha1
type: File
name: chrony-config
requires:
  - Package[chrony]
desired:
  path: /etc/chrony/chrony.conf
  template: files/chrony.conf.tmpl
  mode: "0644"
---
datum: v1alpha1
type: Service
name: chrony
restartOn:
  - File[chrony-config]
desired:
  state: running
  enabled: true
