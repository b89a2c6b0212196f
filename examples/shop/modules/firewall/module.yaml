type: Module
name: Firewall
description: Drops incoming connections that are not allowed, in an nftables table of its own.
distributions: [debian 13]
params:
  allow:
    type: map
    default: {}
    description: "By a label of your choice: a TCP port, or `port` (one, or a range such as 8000-8100), `protocol` (tcp or udp) and `from` (a list of addresses and networks)."
  ssh: {type: bool, default: true, description: "Opens the ports that sshd is configured for, to everybody."}
locals:
  checks: |-
    {{ range $label, $rule := params.allow }}
      {{ if not (kindIs "map" $rule) }}{{ $rule = dict "port" $rule }}{{ end }}
      {{ if not (regexMatch `^[\w.-]+$` $label) }}{{ fail (printf "allow: the label %q must be letters, digits and ._-" $label) }}{{ end }}
      {{ range keys $rule }}
        {{ if not (eq . "port" "protocol" "from") }}{{ fail (printf "allow.%s has %q, and may have port, protocol and from" $label .) }}{{ end }}
      {{ end }}
      {{ if not (regexMatch `^"?[1-9]\d*(-[1-9]\d*)?"?$` (toJson (get $rule "port"))) }}
        {{ fail (printf "allow.%s needs one port, or a range such as 8000-8100" $label) }}
      {{ end }}
      {{ if not (eq (get $rule "protocol") "" "tcp" "udp") }}{{ fail (printf "allow.%s.protocol must be tcp or udp" $label) }}{{ end }}
      {{ if hasKey $rule "from" }}
        {{ if not (kindIs "slice" $rule.from) }}{{ fail (printf "allow.%s.from must be a list" $label) }}{{ end }}
        {{ range $rule.from }}
          {{ if not (regexMatch `^((0|[1-9]\d*)(\.(0|[1-9]\d*)){3}|[[:xdigit:]]*:[[:xdigit:]:.]+)(/\d+)?$` .) }}
            {{ fail (printf "allow.%s.from: %q is not an address or a network" $label .) }}
          {{ end }}
        {{ end }}
      {{ end }}
    {{ end }}
example: |
  type: Firewall
  name: main
  desired:
    allow:
      https: 443
      postgresql: {port: 5432, from: [10.0.1.0/24]}
---
type: Package
name: nftables
---
type: File
name: rules
requires: ["Package[nftables]"]
desired:
  path: /etc/kedge-firewall.nft
  template: rules.nft
  # In a network of its own, since the running table refuses even a trial by anybody but its owner.
  validate: [unshare, --net, nft, --check, --file, "%s"]
---
type: File
name: loader
desired: {path: /usr/local/libexec/kedge-firewall-load, source: load.sh, mode: "0755"}
---
type: File
name: unit
requires: ["File[loader]"]
desired: {path: /etc/systemd/system/kedge-firewall.service, source: unit.service, validate: systemd-unit}
---
# The unit follows a reload of sshd by itself. This makes it follow a start, which may be on a new port too.
type: File
name: follow-sshd
desired:
  path: /etc/systemd/system/ssh.service.d/kedge-firewall.conf
  content: |
    # Managed by Kedge.
    [Service]
    ExecStartPost=-systemctl --no-block try-reload-or-restart kedge-firewall.service
---
type: Service
name: kedge-firewall
restartOn: ["File[unit]"]
reloadOn: ["File[rules]", "File[loader]", "File[follow-sshd]"]
desired: {state: running, enabled: true}
