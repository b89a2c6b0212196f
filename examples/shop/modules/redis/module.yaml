type: Module
name: Redis
description: Redis, which listens beyond the loopback only with a password. Every change restarts it.
distributions: [debian 13]
params:
  listen: {type: list, default: [127.0.0.1], description: "Its addresses."}
  port: {type: int, default: 6379}
  password: {type: secret, default: "", description: "The password of the user default."}
  settings: {type: map, default: {}, description: "Directives of redis.conf, each with its arguments as Redis reads them."}
locals:
  checks: |-
    {{ if not params.listen }}{{ fail "listen must have an address" }}{{ end }}
    {{ range params.listen }}
      {{ if not (regexMatch `^[\da-fA-F.:]+$` .) }}{{ fail (printf "listen: %q is not an IP address" .) }}{{ end }}
      {{ if not (or params.password (regexMatch `^(127(\.\d+){3}|::1)$` .)) }}{{ fail (printf "to listen on %s, give a password" .) }}{{ end }}
    {{ end }}
    {{ range $key, $value := params.settings }}
      {{ if not (and (regexMatch `^[a-z][a-z0-9-]*$` $key) (regexMatch `^[^\r\n]*$` $value)) }}
        {{ fail (printf "settings: %q must be one directive in small letters, on one line" $key) }}
      {{ else if regexMatch `^(aclfile|bind|include|port|protected-mode|requirepass|user)$` $key }}
        {{ fail (printf "settings: %s decides who can connect; use listen, port and password" $key) }}
      {{ else if regexMatch `^(dir|dbfilename|appenddirname|appendfilename)$` $key }}
        {{ fail (printf "settings: %s would leave the data behind; to move it, mount a disk on /var/lib/redis" $key) }}
      {{ end }}
    {{ end }}
  # $1 is the staged file.
  validator: |
    # Redis has no mode that only checks. With nowhere to listen, it reads the file and exits before it touches the data.
    runuser -u redis -- redis-server - --port 0 --tls-port 0 --unixsocket '' --cluster-enabled no \
      --pidfile '' --logfile '' --loglevel notice --daemonize no <"$1" | grep -q 'Configuration loaded' || exit

    # Redis starts empty if its data is not in the file that the configuration names.
    refuse() { echo "Redis would start without its data: $*" >&2; exit 1; }
    setting() { cat "$1" | tr -d "\"'\r" | sed -n "s/^\s*$2\s\+\(\S*\).*/\1/Ip" | tail -1; }
    old=/etc/redis/redis.conf
    for default in dir=/var/lib/redis dbfilename=dump.rdb appenddirname=appendonlydir appendfilename=appendonly.aof; do
      value=$(setting $old "${default%=*}")
      [ -z "$value" ] || [ "${value%/}" = "${default#*=}" ] || refuse "move it, and set $default in $old"
    done
    before=no after=no pid=$(cat /run/redis/redis-server.pid 2>/dev/null)
    setting "$1" appendonly | grep -qi yes && after=yes
    if [ -d "/proc/${pid:-none}" ]; then
      ls -l "/proc/$pid/fd" | grep -q '\.incr\.aof$' && before=yes
      [ $before = $after ] || [ "$(redis-cli info keyspace 2>&1 | tr -d '\r')" = '# Keyspace' ] && exit 0
    else
      setting $old appendonly | grep -qi yes && before=yes
      [ $before = $after ] || [ -z "$(ls -A /var/lib/redis)" ] && exit 0
    fi
    refuse "set appendonly to $before, or first send the running server SAVE and CONFIG SET appendonly $after"
example: |
  type: Redis
  name: cache
  desired:
    listen: [127.0.0.1, 192.0.2.30]
    password: cache_password
    settings: {maxmemory: 1gb, maxmemory-policy: allkeys-lru}
---
type: Package
name: redis-server
---
# The machine keeps only the password's hash.
type: File
name: users
requires: ["Package[redis-server]"]
desired:
  path: /etc/redis/users.acl
  owner: root
  group: redis
  mode: "0640"
  content: |
    {{ if not params.password -}}
    user default on nopass ~* &* +@all
    {{ else if eq (secret params.password) "" }}{{ fail "the password is empty" }}
    {{- else -}}
    user default on #{{ sha256 (secret params.password) }} ~* &* +@all
    {{ end -}}
---
type: File
name: config
requires: ["File[users]"]
desired:
  path: /etc/redis/redis.conf
  content: |
    bind {{ join " " params.listen }}
    port {{ params.port }}
    protected-mode yes
    aclfile /etc/redis/users.acl
    dir /var/lib/redis
    pidfile /run/redis/redis-server.pid
    {{- range $key, $value := params.settings }}
    {{ $key }} {{ if eq $value true }}yes{{ else if eq $value false }}no{{ else }}{{ $value | default `""` }}{{ end }}
    {{- end }}
  validate: [sh, -c, "{{ locals.validator }}", sh, "%s"]
---
type: Service
name: redis-server
restartOn: ["File[config]", "File[users]"]
desired: {state: running, enabled: true}
