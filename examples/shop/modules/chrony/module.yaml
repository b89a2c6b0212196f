type: Module
name: Chrony
description: Keeps the clock right from the time servers that you name, in place of systemd-timesyncd.
distributions: [debian 13]
params:
  servers: {type: list, default: [], description: "Names or addresses of time servers."}
  pools: {type: list, default: [], description: "Names that each stand for several servers."}
  allow: {type: list, default: [], description: "Networks that may ask this machine for the time. Open UDP port 123 for them."}
  setClock: {type: bool, default: true, description: "With false it only measures and serves the time, as a container must."}
locals:
  checks: |-
    {{ if not (or params.servers params.pools) }}{{ fail "it needs servers or pools" }}{{ end }}
    {{ range concat params.servers params.pools }}
      {{ if not (regexMatch `^[\w:][\w.:-]*$` .) }}{{ fail (printf "%q is not the name or address of a server" .) }}{{ end }}
    {{ end }}
    {{ range params.allow }}
      {{ if not (regexMatch `^[[:xdigit:].:]+(/\d+)?$` .) }}{{ fail (printf "allow: %q is not an address or a network" .) }}{{ end }}
    {{ end }}
example: |
  type: Chrony
  name: main
  desired:
    servers: [ntp1.example.com, ntp2.example.com]
---
type: Package
name: systemd-timesyncd
desired: {state: absent}
---
type: Package
name: chrony
---
type: File
name: config
requires: ["Package[chrony]"]
desired:
  path: /etc/chrony/chrony.conf
  validate: [chronyd, -p, -f, "%s"]
  content: |
    # Managed by Kedge.
    {{ range params.servers }}server {{ . }} iburst
    {{ end -}}
    {{ range params.pools }}pool {{ . }} iburst
    {{ end -}}
    {{ range params.allow }}allow {{ . }}
    {{ end -}}
    driftfile /var/lib/chrony/chrony.drift
    leapseclist /usr/share/zoneinfo/leap-seconds.list
    maxupdateskew 100
    {{ if params.setClock -}}
    makestep 1 3
    rtcsync
    {{ end -}}
---
# Debian's unit does not start where it may not set the clock. The file is there in both modes, so that a
# change of mode needs no pruning.
type: File
name: mode
requires: ["Package[chrony]"]
desired:
  path: /etc/systemd/system/chrony.service.d/kedge.conf
  content: |
    # Managed by Kedge.
    {{ if not params.setClock -}}
    [Unit]
    ConditionCapability=
    [Service]
    ExecStart=
    ExecStart=!/usr/sbin/chronyd $DAEMON_OPTS -x
    {{ end -}}
---
type: Service
name: chrony
restartOn: ["File[config]", "File[mode]"]
desired: {state: running, enabled: true}
