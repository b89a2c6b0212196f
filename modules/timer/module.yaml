type: Module
name: Timer
description: A command that systemd runs on a schedule, as job-NAME.service. Its output goes to the journal.
distributions: [debian 13]
params:
  onCalendar: {type: string, description: "When it runs, such as daily or `Mon *-*-* 03:00`. See systemd.time(7)."}
  command: {type: list, description: "The program's absolute path, and its arguments. Every user can see them."}
  user: {type: string, default: root, description: "An existing account to run as."}
  environment: {type: map, default: {}, description: "Its variables, which may hold secrets."}
  randomDelay: {type: string, default: "0", description: "Each run starts up to this much later, such as 30m, so that a fleet does not run at once."}
  catchUp: {type: bool, default: true, description: "Makes up for a run that was missed while the machine was off."}
locals:
  checks: |-
    {{ if not (regexMatch `^[\w.-]+$` name) }}{{ fail "the name must be letters, digits and ._-" }}{{ end }}
    {{ if not (regexMatch `^[\w*][\w *,.:/~+-]*$` params.onCalendar) }}{{ fail "onCalendar must be one calendar event, such as daily" }}{{ end }}
    {{ if not (regexMatch `^\d[\w .]*$` params.randomDelay) }}{{ fail "randomDelay must be a time, such as 30m" }}{{ end }}
    {{ if not (regexMatch `^[\w.-]+$` params.user) }}{{ fail "user must be the name of an account" }}{{ end }}
    {{ if not (and params.command (regexMatch `^/[^$]+$` (index params.command 0))) }}
      {{ fail "command must start with the program's absolute path" }}
    {{ end }}
    {{ range keys params.environment }}
      {{ if not (regexMatch `^[A-Za-z_]\w*$` .) }}{{ fail (printf "environment: %q is not the name of a variable" .) }}{{ end }}
    {{ end }}
  # The prefix keeps a use from replacing a package's unit.
  unit: job-{{ name }}
example: |
  type: Timer
  name: backup
  desired:
    onCalendar: "03:00"
    randomDelay: 30m
    command: [/usr/local/bin/backup, /srv]
---
# Between double quotes, systemd takes all text as it is but \ and ". It would find a missing user only at the first run.
type: File
name: environment
desired:
  path: /etc/default/{{ locals.unit }}.env
  mode: "0600"
  validate: [sh, -c, 'id "$2"', sh, "%s", "{{ params.user }}"]
  content: |
    # Managed by Kedge, for a job of {{ params.user }}.
    {{ range $key, $value := params.environment -}}
    {{ $key }}="{{ $value | replace `\` `\\` | replace `"` `\"` }}"
    {{ end -}}
---
type: File
name: service
requires: ["File[environment]"]
desired:
  path: /etc/systemd/system/{{ locals.unit }}.service
  validate: systemd-unit
  content: |
    # Managed by Kedge.
    [Service]
    Type=oneshot
    User={{ params.user }}
    EnvironmentFile=/etc/default/{{ locals.unit }}.env
    ExecStart={{ range params.command }} {{ quote . | replace "%" "%%" | replace "$" "$$" }}{{ end }}
---
type: File
name: timer
requires: ["File[service]"]
desired:
  path: /etc/systemd/system/{{ locals.unit }}.timer
  validate: systemd-unit
  content: |
    # Managed by Kedge.
    [Timer]
    OnCalendar={{ params.onCalendar }}
    RandomizedDelaySec={{ params.randomDelay }}
    AccuracySec=1s
    Persistent={{ params.catchUp }}

    [Install]
    WantedBy=timers.target
---
type: Service
name: timer
restartOn: ["File[timer]", "File[service]"]
desired: {name: "{{ locals.unit }}.timer", state: running, enabled: true}
