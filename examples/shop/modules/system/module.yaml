type: Module
name: System
description: The machine's name, time zone and locale. What is not given stays as it is.
distributions: [debian 13]
params:
  hostname: {type: string, default: "", description: "A short or a full name."}
  timezone: {type: string, default: "", description: "Such as Europe/Berlin or Etc/UTC."}
  locale: {type: string, default: "", description: "The default LANG, such as en_US.UTF-8 or C.UTF-8."}
locals:
  checks: |-
    {{ if or (gt (len params.hostname) 64) (not (regexMatch `^([[:alnum:]]+([.-]|-+))*[[:alnum:]]+$|^$` params.hostname)) }}
      {{ fail "hostname must be up to 64 letters and digits, with - and . between them" }}
    {{ end }}
    {{ if not (regexMatch `^([A-Z][\w+/-]*)?$` params.timezone) }}{{ fail "timezone must be a name such as Europe/Berlin" }}{{ end }}
    {{ if not (regexMatch `^(\w+\.UTF-8)?$` params.locale) }}{{ fail "locale must be a name such as en_US.UTF-8" }}{{ end }}
  short: '{{ index (split "." params.hostname) 0 }}'
  generated: '{{ not (eq params.locale "" "C.UTF-8") }}'
example: |
  type: System
  name: main
  desired: {hostname: "{{ host }}", timezone: Europe/Berlin, locale: en_US.UTF-8}
---
type: File
name: hostname
when: "{{ ne params.hostname `` }}"
desired: {path: /etc/hostname, content: "{{ params.hostname }}\n"}
---
# sudo and mail servers look up the machine's own name.
type: Line
name: hosts
when: "{{ ne params.hostname `` }}"
desired:
  path: /etc/hosts
  match: '^127\.0\.1\.1\s'
  line: 127.0.1.1 {{ params.hostname }}{{ if ne params.hostname locals.short }} {{ locals.short }}{{ end }}
---
# This also runs when an undo has put the file back.
type: Exec
name: rename
when: "{{ ne params.hostname `` }}"
desired:
  command: [hostname, --file, /etc/hostname]
  runOn: ["File[hostname]"]
---
# No file shows that somebody has renamed the running machine.
type: Script
name: running-name
when: "{{ ne params.hostname `` }}"
requires: ["Exec[rename]"]
desired:
  get: [hostname]
  want: "{{ params.hostname }}"
  set: [hostname, --file, /etc/hostname]
---
type: Package
name: tzdata
when: "{{ ne params.timezone `` }}"
---
# A link to a zone that does not exist would silently mean UTC.
type: File
name: timezone
when: "{{ ne params.timezone `` }}"
requires: ["Package[tzdata]"]
desired:
  path: /etc/timezone
  content: "{{ params.timezone }}\n"
  validate: [sh, -c, 'read -r zone <"$1"; test -f "/usr/share/zoneinfo/$zone" || { echo "there is no time zone $zone"; exit 1; }', sh, "%s"]
---
type: Symlink
name: localtime
when: "{{ ne params.timezone `` }}"
requires: ["File[timezone]"]
desired: {path: /etc/localtime, target: "/usr/share/zoneinfo/{{ params.timezone }}"}
---
type: Package
name: locales
when: "{{ ne params.locale `` }}"
---
type: Line
name: locale-list
when: "{{ locals.generated }}"
requires: ["Package[locales]"]
desired:
  path: /etc/locale.gen
  line: "{{ params.locale }} UTF-8"
  # locale-gen succeeds whatever it is given.
  validate: [sh, -c, 'test -f "/usr/share/i18n/locales/${2%.*}" || { echo "there is no locale $2"; exit 1; }', sh, "%s", "{{ params.locale }}"]
---
type: Exec
name: locale-gen
when: "{{ locals.generated }}"
desired:
  command: [locale-gen]
  runOn: ["Line[locale-list]"]
---
type: Exec
name: locale-archive
when: "{{ locals.generated }}"
requires: ["Exec[locale-gen]"]
desired: {command: [locale-gen], creates: /usr/lib/locale/locale-archive}
---
type: File
name: locale-conf
when: "{{ ne params.locale `` }}"
desired: {path: /etc/locale.conf}
---
type: Line
name: lang
when: "{{ ne params.locale `` }}"
requires: ["File[locale-conf]", "Exec[locale-archive]"]
desired: {path: /etc/locale.conf, match: ^LANG=, line: "LANG={{ params.locale }}"}
