type: Module
name: Daemon
description: A program that systemd keeps running, confined and under an account of its own.
distributions: [debian 13]
params:
  command: {type: list, description: "The program's absolute path, and its arguments. Every user can see them."}
  environment: {type: map, default: {}, description: "Its variables, which may hold secrets."}
  user: {type: string, default: "", description: "An existing account to run as. By default, one with the daemon's name is made."}
  writable: {type: list, default: [], description: "Paths that it may write to, beside /var/lib/NAME and a private /tmp."}
  check: {type: string, default: "", description: "A URL that must answer with 200."}
  service:
    type: map
    description: Directives of the unit's [Service] section. They merge with these, and null drops one.
    default:
      Type: exec
      Restart: on-failure
      RestartSec: 2
      StateDirectoryMode: "0750"
      CapabilityBoundingSet: ""
      LockPersonality: true
      NoNewPrivileges: true
      PrivateDevices: true
      PrivateTmp: true
      ProtectControlGroups: true
      ProtectHome: true
      ProtectKernelLogs: true
      ProtectKernelModules: true
      ProtectKernelTunables: true
      ProtectSystem: strict
      RestrictNamespaces: true
      RestrictRealtime: true
      RestrictSUIDSGID: true
locals:
  checks: |-
    {{ if not (regexMatch `^[a-z][a-z0-9_-]{0,31}$` name) }}{{ fail "the name must be up to 32 small letters, digits, - and _" }}{{ end }}
    {{ if eq name "kedge" }}{{ fail "/var/lib/kedge is Kedge's own: choose another name" }}{{ end }}
    {{ if not (regexMatch `^[\w.-]*$` params.user) }}{{ fail "user must be the name of an account" }}{{ end }}
    {{ if not (and params.command (regexMatch `^/[^$]+$` (index params.command 0))) }}
      {{ fail "command must start with the program's absolute path" }}
    {{ end }}
    {{ range keys params.environment }}
      {{ if not (regexMatch `^[A-Za-z_]\w*$` .) }}{{ fail (printf "environment: %q is not the name of a variable" .) }}{{ end }}
    {{ end }}
    {{ range params.writable }}
      {{ if not (regexMatch `^/[\w./@+-]*$` .) }}{{ fail (printf "writable: %q is not a plain absolute path" .) }}{{ end }}
    {{ end }}
    {{ range $key, $value := params.service }}
      {{ if not (regexMatch `^\w+=([^\r\n]*[^\r\n\\])?$` (print $key "=" $value)) }}{{ fail (printf "service: %q must be one directive on one line" $key) }}{{ end }}
    {{ end }}
example: |
  type: Daemon
  name: shop
  # restartOn: ["Archive[shop]"]  # whatever brings the program
  desired:
    command: [/opt/shop/bin/serve, --port, "8000"]
    environment: {DB_PASSWORD: "{{ secrets.db_password }}"}
    check: http://127.0.0.1:8000/healthz
---
type: User
name: account
when: "{{ not params.user }}"
desired: {name: "{{ name }}", system: true}
---
# Only systemd reads this file. Between double quotes, it takes all text as it is but \ and ".
type: File
name: environment
desired:
  path: /etc/default/{{ name }}.env
  mode: "0600"
  content: |
    {{ range $key, $value := params.environment -}}
    {{ $key }}="{{ $value | replace `\` `\\` | replace `"` `\"` }}"
    {{ end -}}
---
# A unit in /etc would silently take the place of a package's. The trigger makes this run at the first use.
type: Exec
name: name-is-free
desired:
  runOn: ["File[environment]"]
  undo: ["true"] # It only looks, so an undo has nothing to repeat or to report.
  command: [sh, -c, '[ ! -e "/usr/lib/systemd/system/$1" ] || { echo "a package has $1: choose another name" >&2; exit 1; }', sh, "{{ name }}.service"]
---
type: File
name: unit
requires: ["Exec[name-is-free]"]
desired:
  path: /etc/systemd/system/{{ name }}.service
  template: unit.service
  validate: systemd-unit
---
type: Service
name: service
requires: ["User[account]"]
restartOn: ["File[unit]", "File[environment]"]
desired: {name: "{{ name }}", state: running, enabled: true}
---
type: Check
name: answers
when: "{{ params.check }}"
requires: ["Service[service]"]
desired: {http: "{{ params.check }}"}
