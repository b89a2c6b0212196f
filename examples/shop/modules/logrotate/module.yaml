type: Module
name: Logrotate
description: Rotates log files. A use that has the name of a package's file in /etc/logrotate.d replaces that.
distributions: [debian 13]
params:
  paths: {type: list, description: "The logs. A path may hold * and ?, but should not match the rotated copies."}
  frequency: {type: string, default: weekly, oneOf: [daily, weekly, monthly, yearly]}
  keep: {type: int, default: 8, description: "How many old logs stay."}
  compress: {type: bool, default: true, description: "Compresses all old logs but the newest, which may still be open."}
  maxSize: {type: string, default: "", description: "A size such as 100M, past which the daily run rotates early."}
  copyTruncate: {type: bool, default: false, description: "For a program that cannot reopen its log. Lines written during the copy are lost."}
  user: {type: string, default: root, description: "Who rotates. Name the owner of a directory that is not root's."}
  group: {type: string, default: "", description: "By default, the group with the user's name."}
  postRotate: {type: string, default: "", description: "A shell script that runs once afterwards, as root."}
locals:
  checks: |-
    {{ if not (regexMatch `^\w[\w-]*$` name) }}{{ fail "the name must be letters, digits, - and _, since logrotate ignores many endings" }}{{ end }}
    {{ if not params.paths }}{{ fail "paths is empty" }}{{ end }}
    {{ range params.paths }}
      {{ if not (regexMatch `^/[^"\\[:cntrl:]]+$` .) }}{{ fail (printf "paths: %q must be absolute, with no quote, backslash or line break" .) }}{{ end }}
    {{ end }}
    {{ if lt params.keep 0 }}{{ fail "keep cannot be negative" }}{{ end }}
    {{ if not (regexMatch `^(\d+[kMG]?)?$` params.maxSize) }}{{ fail "maxSize must be a number, with k, M or G" }}{{ end }}
    {{ if not (regexMatch `^[\w.-]+ [\w.-]*$` (print params.user " " params.group)) }}{{ fail "user and group must be names of accounts" }}{{ end }}
    {{ if regexMatch `(?m)^\s*endscript` params.postRotate }}{{ fail "postRotate cannot hold endscript" }}{{ end }}
  # $1 is the staged file, which lies among links to its neighbours. logrotate skips a file that repeats another's log.
  validator: |
    report=$(logrotate --debug "$1" 2>&1) || { echo "$report" | grep ^error; exit 1; }
    ! logrotate --debug "${1%/*}" 2>&1 | grep 'duplicate log entry'
example: |
  type: Logrotate
  name: shop
  desired:
    paths: [/var/log/shop/*.log]
    frequency: daily
    postRotate: systemctl reload shop
---
type: Package
name: logrotate
---
type: File
name: config
requires: ["Package[logrotate]"]
desired:
  path: /etc/logrotate.d/{{ name }}
  owner: root
  mode: "0644"
  validate: [sh, -c, "{{ locals.validator }}", sh, "%s"]
  content: |
    # Managed by Kedge.
    {{ range params.paths }}"{{ . }}" {{ end }}{
      {{ params.frequency }}
      rotate {{ params.keep }}
      su {{ params.user }} {{ params.group | default params.user }}
      {{ ternary "copytruncate" "create" params.copyTruncate }}
      missingok
      notifempty
      {{- if params.compress }}
      compress
      delaycompress
      {{- end }}
      {{- if params.maxSize }}
      maxsize {{ params.maxSize }}
      {{- end }}
      {{- if params.postRotate }}
      sharedscripts
      postrotate
    {{ trim params.postRotate }}
      endscript
      {{- end }}
    }
---
type: Service
name: logrotate.timer
desired: {state: running, enabled: true}
