type: Module
name: Nginx
description: nginx, with the settings that its sites share. An NginxSite also works without it.
distributions: [debian 13]
params:
  workers: {type: int, default: 0, description: "The number of worker processes. 0 is one for each core."}
  connections: {type: int, default: 1024, description: "The most connections of one worker."}
  http:
    type: map
    description: Directives of the http block, each with its arguments as nginx reads them. They merge with these.
    default:
      access_log: /var/log/nginx/access.log
      default_type: application/octet-stream
      gzip: true
      sendfile: true
      server_tokens: false
      ssl_protocols: TLSv1.2 TLSv1.3
locals:
  checks: |-
    {{ range $key, $value := params.http }}
      {{ if not (and (regexMatch `^\w+$` $key) (regexMatch `^([^;{}#\\"'\r\n]|"[^"\\\r\n]*")+$` $value)) }}
        {{ fail (printf "http: %q must be one directive on one line, with any of ; { } # ' between double quotes" $key) }}
      {{ end }}
    {{ end }}
example: |
  type: Nginx
  name: main
  desired:
    http: {client_max_body_size: 20m}
---
type: Package
name: nginx
---
type: File
name: config
requires: ["Package[nginx]"]
desired: {path: /etc/nginx/nginx.conf, template: nginx.conf, validate: nginx}
---
# Debian's welcome page would answer for every unknown name on port 80.
type: Symlink
name: welcome
requires: ["Package[nginx]"]
desired: {path: /etc/nginx/sites-enabled/default, state: absent}
---
type: Service
name: nginx
reloadOn: ["File[config]", "Symlink[welcome]"]
desired: {state: running, enabled: true}
