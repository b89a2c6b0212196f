type: Module
name: Sshd
description: The OpenSSH server, with logins by key only.
distributions: [debian 13]
params:
  settings:
    type: map
    description: Keywords of sshd_config, which go over the defaults. `null` drops one.
    default:
      PasswordAuthentication: "no"
      KbdInteractiveAuthentication: "no"
      PermitEmptyPasswords: "no"
      X11Forwarding: "no"
  lockoutCheck:
    type: bool
    default: true
    description: Refuses settings under which no local account could log in. Turn it off if accounts or keys come from elsewhere.
locals:
  # $1 is the staged file, which lies among links to its neighbours.
  validator: |
    config=$(sed "s|/etc/ssh/sshd_config.d/|${1%/*}/|" /etc/ssh/sshd_config | sshd -G -f /dev/stdin) || exit
    [ "$2" = true ] || exit 0
    set -f
    setting() { echo "$config" | sed -n "s/^$1 //p"; }
    listed() { for pattern in $(setting "$1"); do for word in $2; do
      case $word in ${pattern%@*}) return 0 ;; esac
    done; done; return 1; }
    admitted() { ! listed "deny$1" "$2" && { [ -z "$(setting "allow$1")" ] || listed "allow$1" "$2"; }; }

    # sshd only warns if it gets a port for IPv6 and not for IPv4.
    for port in $(setting listenaddress | sed -n 's/^0\.0\.0\.0://p'); do
      ! ss -Hltnp "sport = :$port" | grep -F 'users:' | grep -Ev '"(sshd|systemd)"' >&2 || { echo "another program has port $port" >&2; exit 1; }
    done

    while IFS=: read -r user _ _ _ _ home shell; do
      case $shell in */nologin | */false | */sync) continue ;; esac
      [ -x "${shell:-/bin/sh}" ] || continue
      admitted users "$user" && admitted groups "$(id -Gn "$user")" || continue
      key=$(setting pubkeyauthentication) password=$(setting passwordauthentication)
      [ "$user" != root ] || case $(setting permitrootlogin) in no | forced-*) continue ;; with* | prohibit-*) password=no ;; esac
      # Cloud images give root a key whose command only says to log in as somebody else.
      [ "$key" = yes ] && grep -sEv '^\s*(#|$)' "$home/.ssh/authorized_keys" | grep -qv 'command=' && exit 0
      [ "$password" = yes ] && passwd -S "$user" | grep -q ' P ' && exit 0
    done </etc/passwd
    echo "nobody could log in with these settings: give an admitted account a key, or set lockoutCheck to false" >&2
    exit 1
example: |
  type: Sshd
  name: main
  desired:
    settings: {PermitRootLogin: "no", AllowGroups: admins}
---
type: Package
name: openssh-server
---
type: Package
name: iproute2
---
# Admins runs this after a change of its accounts.
type: File
name: lockout-check
when: "{{ params.lockoutCheck }}"
desired:
  path: /usr/local/sbin/kedge-sshd-lockout-check
  owner: root
  mode: "0755"
  content: |
    #!/bin/sh
    # Managed by Kedge. Fails if no local account could log in by SSH.
    set -- /etc/ssh/sshd_config.d/00-kedge.conf true
    {{ locals.validator }}
---
# sshd keeps the first value that it reads, so this file sorts first.
type: Setting
name: config
requires: ["Package[openssh-server]", "Package[iproute2]"]
desired:
  path: /etc/ssh/sshd_config.d/00-kedge.conf
  format: sshd
  set: "{{ params.settings }}"
  validate: [sh, -c, "{{ locals.validator }}", sh, "%s", "{{ params.lockoutCheck }}"]
---
type: Service
name: ssh
reloadOn: ["Setting[config]"]
desired: {state: running, enabled: true}
