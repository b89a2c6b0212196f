type: Module
name: Cron
description: A command that cron runs on a schedule, from /etc/cron.d/NAME.
distributions: [debian 13]
params:
  schedule: {type: string, description: "Five fields, such as `17 3 * * 1-5`, or a word such as @daily."}
  command: {type: string, description: "One line for /bin/sh. A % needs no backslash."}
  user: {type: string, default: root, description: "An existing account to run as."}
  environment: {type: map, default: {}, description: "Its variables, such as PATH or MAILTO, which may hold secrets."}
locals:
  checks: |-
    {{ if not (regexMatch `^[\w-]+$` name) }}{{ fail "the name must be letters, digits, - and _, or cron would ignore its file" }}{{ end }}
    {{ if not (regexMatch `^(@[a-z]+|[\w*,/-]+( +[\w*,/-]+){4})$` params.schedule) }}
      {{ fail "schedule must be five fields, or a word such as @daily" }}
    {{ end }}
    {{ range split " " (params.schedule | replace "," " " | replace "/" " ") }}
      {{ if and (contains "-" .) (or (not (regexMatch `^\d+-\d+$` .)) (gt (index (split "-" .) 0) (index (split "-" .) 1))) }}
        {{ fail (printf "schedule: the range %s must go from a lower number to a higher one" .) }}
      {{ end }}
    {{ end }}
    {{ if not (regexMatch `^[^\r\n]+$` (trim params.command)) }}{{ fail "command must be one line" }}{{ end }}
    {{ if not (regexMatch `^[\w.-]+$` params.user) }}{{ fail "user must be the name of an account" }}{{ end }}
    {{ range $key, $value := params.environment }}
      {{ if not (regexMatch `^[A-Za-z_]\w*$` $key) }}{{ fail (printf "environment: %q is not the name of a variable" $key) }}{{ end }}
      {{ if regexMatch `[\r\n]|^[\s"']|\s$` $value }}
        {{ fail (printf "environment: cron would alter %s, which has a line break, white space at an end, or a quote at its start" $key) }}
      {{ end }}
    {{ end }}
example: |
  type: Cron
  name: clean-tmp
  desired:
    schedule: 17 3 * * *
    command: find /var/tmp -type f -mtime +30 -delete
---
type: Package
name: cron
---
# cron ignores a whole file that has one error or an unknown user, and reads an unescaped % as a line break.
type: File
name: table
requires: ["Package[cron]"]
desired:
  path: /etc/cron.d/{{ name }}
  owner: root
  mode: "0600"
  validate: [sh, -c, 'id "$2" >/dev/null && crontab -n "$1"', sh, "%s", "{{ params.user }}"]
  content: |
    # Managed by Kedge.
    {{ range $key, $value := params.environment -}}
    {{ $key }}={{ $value | default `""` }}
    {{ end -}}
    {{ params.schedule }} {{ params.user }} {{ trim params.command | replace `\` `\\` | replace "%" `\%` }}
---
type: Service
name: cron
desired: {state: running, enabled: true}
