#cloud-config
fqdn: web-001.example.net
timezone: Europe/Oslo
manage_etc_hosts: true
manage_resolv_conf: true
resolv_conf:
  nameservers: [192.0.2.1, 192.0.2.2]
  searchdomains: [example.net]
  options: {timeout: 1, rotate: true}
groups:
  - audit
  - ops: [deploy]
users:
  - default
  - name: deploy
    uid: 1500
    shell: /bin/sh
    groups: sudo, adm
    hashed_passwd: $6$salt$hash
    ssh_authorized_keys:
      - no-pty ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f a comment
apt:
  sources:
    nginx.list:
      source: deb [arch=amd64] https://packages.example.net/debian/ $RELEASE main contrib
yum_repos:
  extras:
    baseurl: https://packages.example.net/el9
    enabled: false
package_update: true
packages:
  - curl
  - [nginx, "1.10"]
  - jq=1.6-2.1
write_files:
  - &motd
    path: /etc/motd
    content: |
      hello
  - <<: *motd
    path: /etc/sysctl.d/90-web.conf
    owner: root:adm
    permissions: "0640"
    content: |
      # tuning
      net.core.somaxconn = 1024
runcmd:
  - [systemctl, enable, nginx]
  - |
    cd /
    ./finish
ntp:
  enabled: true
