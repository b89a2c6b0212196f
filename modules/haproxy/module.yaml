type: Module
name: Haproxy
description: HAProxy, which spreads the connections to each of its ports over the servers that are healthy.
distributions: [debian 13]
params:
  proxies:
    type: map
    description: >-
      By name, each with port and servers (addresses by name), and optionally serverPort (port), mode (http or tcp),
      balance (roundrobin), check (a path that must answer; else a connection is enough) and tls (true ends TLS here).
  tls: {type: secret, default: "", description: "The certificate, its chain and its key, as PEM."}
  timeout: {type: int, default: 50, description: "The seconds for which a client or a server may be silent."}
locals:
  checks: |-
    {{ if not params.proxies }}{{ fail "proxies must have an entry" }}{{ end }}
    {{ $forms := dict "port" `^\d+$` "serverPort" `^\d+$` "servers" `` "mode" `^(http|tcp)$` "balance" `^[a-z]+$`
       "check" `^/[\w./?=&%~+-]*$` "tls" `^(true|false)$` }}
    {{ range $name, $proxy := params.proxies }}
      {{ if not (regexMatch `^[\w.-]+$` $name) }}{{ fail (printf "proxies: %q is not a name" $name) }}{{ end }}
      {{ range $key, $value := $proxy }}
        {{ if not (hasKey $forms $key) }}
          {{ fail (printf "proxies.%s: %q is not one of %s" $name $key (join ", " (keys $forms))) }}
        {{ else if and (ne $key "servers") (not (regexMatch (index $forms $key) $value)) }}
          {{ fail (printf "proxies.%s.%s must match %s" $name $key (index $forms $key)) }}
        {{ end }}
      {{ end }}
      {{ range $server, $address := $proxy.servers }}
        {{ if not (and (regexMatch `^[\w.-]+$` $server) (regexMatch `^([\w.-]+|([[:xdigit:]]*:){2,}[[:xdigit:].]*)$` $address)) }}
          {{ fail (printf "proxies.%s.servers: %q must be a name with an address, and no port" $name $server) }}
        {{ end }}
      {{ end }}
      {{ if and (get $proxy.tls) (not params.tls) }}{{ fail (printf "proxies.%s.tls needs the parameter tls" $name) }}{{ end }}
    {{ end }}
example: |
  type: Haproxy
  name: main
  desired:
    tls: shop_tls
    proxies:
      shop: {port: 443, tls: true, servers: {web1: 192.0.2.11, web2: 192.0.2.12}, serverPort: 80, check: /healthz}
---
type: Package
name: haproxy
---
type: File
name: certificate
when: "{{ params.tls }}"
requires: ["Package[haproxy]"]
desired:
  path: /etc/haproxy/certificate.pem
  secretRef: "{{ params.tls }}"
  mode: "0600"
  # haproxy checks only configurations, so this makes the least one that loads the certificate.
  validate: [sh, -c, 'printf "listen check\nbind :1 ssl crt $0\n" | haproxy -c -f /dev/stdin', "%s"]
---
type: File
name: config
requires: ["Package[haproxy]", "File[certificate]"]
desired: {path: /etc/haproxy/haproxy.cfg, template: haproxy.cfg, validate: [haproxy, -c, -f, "%s"]}
---
type: Service
name: haproxy
reloadOn: ["File[config]", "File[certificate]"]
desired: {state: running, enabled: true}
---
type: Package
name: iproute2
---
# A reload returns before the new process has its ports. If one is taken, the old configuration goes on running.
type: Exec
name: port-{{ item.key }}
forEach: params.proxies
requires: ["Service[haproxy]", "Package[iproute2]"]
desired:
  runOn: ["File[config]"]
  undo: ["true"] # It only looks, so an undo has nothing to repeat or to report.
  command:
    - sh
    - -c
    - |
      for try in $(seq 150); do ss -4Hltnp "sport = :$1" | grep -q '"haproxy"' && exit; sleep 0.2; done
      { echo "haproxy does not listen on port $1. If another program does, free the port and reload haproxy"; ss -Hltnp "sport = :$1"; } >&2
      exit 1
    - sh
    - "{{ item.value.port }}"
---
type: Check
name: "{{ item.key }}"
forEach: params.proxies
requires: ["Service[haproxy]"]
desired: {tcp: "127.0.0.1:{{ item.value.port }}"}
