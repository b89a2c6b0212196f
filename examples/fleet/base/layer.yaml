# What every host has. Narrower layers override its values and fields one by one.
datum: v1alpha1
type: Layer
name: base
precedence: 0
values:
  # Replace these keys with your own. Until then their Checks fail, and sshd is left as it is.
  # To remove an administrator, set state: absent. Deleting the entry only stops managing the account.
  admins:
    ops:
      uid: 2001
      keys:
        - ssh-ed25519 REPLACE-WITH-A-PUBLIC-KEY ops@example.com
    oncall:
      uid: 2002
      keys:
        - ssh-ed25519 REPLACE-WITH-A-PUBLIC-KEY oncall@example.com
  packages: [bash, ca-certificates, curl, jq, less, lsof, rsync, sudo, tar, tcpdump, tmux]
  sysctls:
    kernel.dmesg_restrict: 1
    kernel.kptr_restrict: 1
    net.ipv4.conf.all.accept_redirects: 0
    net.ipv4.conf.all.accept_source_route: 0
    net.ipv4.tcp_syncookies: 1
  sshd:
    maxAuthTries: 4
  exporter:
    version: 1.8.2
    port: 9100
    sha256:
      amd64: 6809dd0b3ec45fd6e992c19071d6b5253aed3ead7bf0686885a51d85c6643c66
      arm64: 627382b9723c642411c33f48861134ebe893e70a63bcc8b3fc0619cd0bfac4be
