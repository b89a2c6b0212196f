type: Module
name: Alternative
description: The choice for one of Debian's alternatives, such as editor. The use has the alternative's name.
distributions: [debian 13]
params:
  path: {type: string, description: "One of the paths that `update-alternatives --list NAME` prints."}
locals:
  checks: |-
    {{ if not (regexMatch `^\w[\w.+-]*$` name) }}{{ fail "the name must be that of an alternative, such as editor" }}{{ end }}
    {{ if not (regexMatch `^/.+$` params.path) }}{{ fail "path must be an absolute path on one line" }}{{ end }}
example: |
  type: Alternative
  name: pager
  desired: {path: /usr/bin/less}
---
type: Script
name: choice
desired:
  get: [sh, -c, 'update-alternatives --query "$1" | grep -E "^(Status|Value):"', sh, "{{ name }}"]
  want: "Status: manual\nValue: {{ params.path }}"
  set: [update-alternatives, --set, "{{ name }}", "{{ params.path }}"]
---
# Pruning only forgets a Script. This hands the choice back to the packages.
type: Exec
name: release
desired:
  runOn: ["Script[choice]"]
  command: ["true"]
  undo: [update-alternatives, --auto, "{{ name }}"]
