type: Layer
name: base
values:
  web: {web1: 192.0.2.11, web2: 192.0.2.12}
  balancer: 192.0.2.10
  database: 192.0.2.20
  cache: 192.0.2.30
  office: 192.0.2.1 # gives the time, and collects the metrics
  admins:
    ops: {keys: [ssh-ed25519 AAAAyourKeyHere ops@example.com]}
---
type: System
name: main
desired: {timezone: Europe/Berlin, locale: en_US.UTF-8}
---
type: Admins
name: main
desired: {users: "{{ values.admins }}", former: [intern]}
---
type: Sshd
name: main
desired: {settings: {PermitRootLogin: "no", AllowGroups: admins}}
---
type: Firewall
name: main
desired:
  allow:
    metrics: {port: 9100, from: ["{{ values.office }}"]}
---
type: Chrony
name: main
desired: {servers: ["{{ values.office }}"]}
---
type: NodeExporter
name: main
desired: {listen: "{{ labels.address }}"}
---
type: Cron
name: clean-tmp
desired: {schedule: 17 3 * * *, command: find /var/tmp -type f -mtime +30 -delete}
---
type: Setting
name: journal-size
desired: {path: /etc/systemd/journald.conf, format: ini, set: {Journal: {SystemMaxUse: 200M}}}
---
type: Setting
name: vendor
desired: {path: /etc/vendor.json, format: json, set: {log: {level: warn}, telemetry: false}}
---
type: Package
name: unzip
desired: {state: absent}
