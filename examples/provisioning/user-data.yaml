#cloud-config
# First boot of a web server. It was written before the fleet repository, and nobody has looked at it since.
timezone: Etc/UTC

package_update: true
packages:
  - chrony
  - [nginx, 1.18.0-6ubuntu14]

users:
  - default
  - name: ops
    shell: /bin/sh

write_files:
  - path: /etc/issue.net
    content: |
      Welcome!

runcmd:
  - systemctl enable --now nginx
  - /opt/bootstrap/register
