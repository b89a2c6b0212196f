type: Module
name: NginxSite
description: A virtual host of nginx that serves a directory or passes requests on.
distributions: [debian 13]
params:
  domains: {type: list, default: [], description: "Its names. With none, it gets the requests that no other site on its ports takes."}
  port: {type: int, default: 80}
  root: {type: string, default: "", description: "The directory to serve."}
  proxy: {type: string, default: "", description: "The URL to pass requests to, in place of root."}
  tls: {type: secret, default: "", description: "The certificate, its chain and its key, as PEM."}
  tlsPort: {type: int, default: 443}
  redirect: {type: bool, default: true, description: "With tls, whether port only redirects to HTTPS."}
  config: {type: string, default: "", description: "More of the server block. It is written as it is, so put no outside text in it."}
locals:
  ports: '{{ ternary (list params.port params.tlsPort) (list params.port) (ne params.tls "") }}'
  checks: |-
    {{ if not (regexMatch `^\w[\w.-]*$` name) }}{{ fail "the name must be letters, digits, ., - and _" }}{{ end }}
    {{ if eq (not params.root) (not params.proxy) }}{{ fail "give either root or proxy" }}{{ end }}
    {{ if not (regexMatch `^(/[^"\\$\r\n]*)?$` params.root) }}{{ fail `root must be an absolute path without ", \ and $` }}{{ end }}
    {{ if not (regexMatch `^(https?://[][\w.:/%~@+-]+)?$` params.proxy) }}{{ fail "proxy must be a URL such as http://127.0.0.1:8000" }}{{ end }}
    {{ range params.domains }}
      {{ if not (regexMatch `^(\*\.)?\w[\w.-]*$` .) }}{{ fail (printf "domains: %q is not a domain" .) }}{{ end }}
    {{ end }}
example: |
  type: NginxSite
  name: shop
  desired:
    domains: [shop.example.com]
    proxy: http://127.0.0.1:8000
    tls: shop_tls
---
# This, the Symlink and the Service are the same as in Nginx and in every other site, so each is one resource.
type: Package
name: nginx
---
type: Symlink
name: welcome
requires: ["Package[nginx]"]
desired: {path: /etc/nginx/sites-enabled/default, state: absent}
---
# Below /etc/nginx, the validator sees a new certificate together with the site that uses it.
type: File
name: certificate
when: "{{ params.tls }}"
requires: ["Package[nginx]"]
desired:
  path: /etc/nginx/conf.d/{{ name }}.pem
  secretRef: "{{ params.tls }}"
  mode: "0600"
  validate: nginx
---
type: File
name: config
requires: ["Package[nginx]", "File[certificate]", "Symlink[welcome]"]
desired: {path: "/etc/nginx/conf.d/{{ name }}.conf", template: site.conf, validate: nginx}
---
type: Service
name: nginx
reloadOn: ["File[config]", "File[certificate]", "Symlink[welcome]"]
desired: {state: running, enabled: true}
---
# A reload returns before nginx has its ports. If one is taken, the old configuration goes on running. nginx's package brings ss.
type: Exec
name: port-{{ item.value }}
forEach: locals.ports
requires: ["Service[nginx]"]
desired:
  runOn: ["File[config]"]
  undo: ["true"] # It only looks, so an undo has nothing to repeat or to report.
  command:
    - sh
    - -c
    - |
      for try in $(seq 150); do ss -4Hltnp "sport = :$1" | grep -q '"nginx"' && exit; sleep 0.2; done
      { echo "nginx does not listen on port $1. If another program does, free the port and reload nginx"; ss -Hltnp "sport = :$1"; } >&2
      exit 1
    - sh
    - "{{ item.value }}"
