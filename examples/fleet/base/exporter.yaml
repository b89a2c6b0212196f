# A program from a release tarball. A new version unpacks beside the old one; then the link moves and the service restarts.
datum: v1alpha1
type: Group
name: node-exporter
desired:
  system: true
---
datum: v1alpha1
type: User
name: node-exporter
desired:
  system: true
  primaryGroup: node-exporter
  shell: /sbin/nologin
---
datum: v1alpha1
type: Archive
name: node-exporter
desired:
  url: https://github.com/prometheus/node_exporter/releases/download/v{{ values.exporter.version }}/node_exporter-{{ values.exporter.version }}.linux-{{ labels.architecture }}.tar.gz
  sha256: "{{ index values.exporter.sha256 labels.architecture }}"
  path: /opt/node-exporter-{{ values.exporter.version }}
  stripComponents: 1
---
datum: v1alpha1
type: Symlink
name: node-exporter
requires:
  - Archive[node-exporter]
desired:
  path: /usr/local/bin/node_exporter
  target: /opt/node-exporter-{{ values.exporter.version }}/node_exporter
---
datum: v1alpha1
type: File
name: node-exporter-unit
requires:
  - Symlink[node-exporter]
desired:
  path: /etc/systemd/system/node-exporter.service
  template: files/node-exporter.service.tmpl
  mode: "0644"
  validate: systemd-unit
---
datum: v1alpha1
type: Service
name: node-exporter
requires:
  - User[node-exporter]
restartOn:
  - Symlink[node-exporter]
  - File[node-exporter-unit]
desired:
  state: running
  enabled: true
---
datum: v1alpha1
type: Check
name: node-exporter
requires:
  - Service[node-exporter]
desired:
  tcp: 127.0.0.1:{{ values.exporter.port }}
  timeout: 15s
