type: Module
name: NodeExporter
description: Prometheus's exporter of a machine's metrics. It has no password, so by default only the machine itself can ask it.
distributions: [debian 13]
params:
  listen: {type: string, default: 127.0.0.1, description: "Its IP address. 0.0.0.0 is all of them."}
  port: {type: int, default: 9100}
  collectors: {type: map, default: {}, description: "Collectors to turn on (true) or off (false)."}
locals:
  host: "{{ if contains `:` params.listen }}[{{ params.listen }}]{{ else }}{{ params.listen }}{{ end }}"
  checks: |-
    {{ if not (regexMatch `^[\da-fA-F.:]+$` params.listen) }}{{ fail "listen must be an IP address" }}{{ end }}
    {{ range $name, $on := params.collectors }}
      {{ if not (regexMatch `^\w+=(true|false)$` (print $name "=" $on)) }}{{ fail (printf "collectors: %q must be a name with true or false" $name) }}{{ end }}
    {{ end }}
example: |
  type: NodeExporter
  name: main
  desired:
    listen: "{{ facts.ipv4 }}"
    collectors: {processes: true, zfs: false}
---
# What it recommends are timers that run scripts as root.
type: Package
name: prometheus-node-exporter
desired: {recommends: false}
---
type: File
name: arguments
requires: ["Package[prometheus-node-exporter]"]
desired:
  path: /etc/default/prometheus-node-exporter
  content: |
    ARGS="--web.listen-address={{ locals.host }}:{{ params.port }}
    {{- range $name, $on := params.collectors }} --{{ if not $on }}no-{{ end }}collector.{{ $name }}{{ end }}"
  # It reads all its arguments before it prints its version.
  validate: [sh, -fc, '. "$0" && prometheus-node-exporter $ARGS --version', "%s"]
---
type: Service
name: prometheus-node-exporter
restartOn: ["File[arguments]"]
desired: {state: running, enabled: true}
---
# Its first page, since /metrics would run every collector in every pass.
type: Check
name: answers
requires: ["Service[prometheus-node-exporter]"]
desired: {http: "http://{{ locals.host }}:{{ params.port }}/", contains: Node Exporter}
