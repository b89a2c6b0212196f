type: Module
name: KernelModule
description: The options of a kernel module, or a ban on loading it. It loads and unloads nothing. The use has the module's name.
distributions: [debian 13]
params:
  options: {type: map, default: {}, description: "Its parameters, for the next time that it is loaded."}
  disabled: {type: bool, default: false, description: "Makes modprobe refuse it, also by an alias."}
locals:
  checks: |-
    {{ if not (regexMatch `^\w[\w-]*$` name) }}{{ fail "the name must be that of a kernel module" }}{{ end }}
    {{ if not (or params.options params.disabled) }}{{ fail "it needs options, or disabled: true" }}{{ end }}
    {{ range $key, $value := params.options }}
      {{ if not (regexMatch `^[\w.-]+=[\w.,:/=+-]+$` (print $key "=" $value)) }}{{ fail (printf "options: %q must be one word with a value of one word" $key) }}{{ end }}
    {{ end }}
example: |
  type: KernelModule
  name: usb-storage
  desired: {disabled: true}
---
type: Package
name: kmod
---
type: File
name: config
desired:
  path: /etc/modprobe.d/kedge-{{ name | replace "-" "_" }}.conf
  content: |
    # Managed by Kedge.
    {{ range $key, $value := params.options -}}
    options {{ name }} {{ $key }}={{ if kindIs "bool" $value }}{{ ternary 1 0 $value }}{{ else }}{{ $value }}{{ end }}
    {{ end -}}
    {{ if params.disabled -}}
    blacklist {{ name }}
    install {{ name }} /bin/false
    {{ end -}}
