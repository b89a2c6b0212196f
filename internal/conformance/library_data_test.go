//go:build system

package conformance_test

import (
	"strings"
	"testing"
)

func TestLibraryDataServers(t *testing.T) {
	conformModules(t, redisCase(), postgresqlCase())
}

func redisCase() moduleCase {
	const functions = `as() { password=$(cat "/etc/kedge/secrets/$1"); shift; REDISCLI_AUTH=$password redis-cli -e -h 127.0.0.2 -p 6380 "$@"; }
`
	const open = "listen: [0.0.0.0], port: 6380, password: cache, "
	return moduleCase{
		name:      "redis",
		functions: functions,
		secrets:   map[string]string{"cache": "cache " + awkward},
		present:   []document{use("Redis[main]", "")},
		holds:     "same \"$(redis-cli set kept yes)\" OK; not redis-cli -h 127.0.0.2 ping",
		drifts:    map[string]string{"stopped": "systemctl stop redis-server"},
		changed:   []document{use("Redis[main]", open+`settings: {maxmemory: 10mb, lazyfree-lazy-expire: true, notify-keyspace-events: ""}`)},
		holdsChanged: `same "$(as cache get kept)" yes
			redis-cli -p 6380 get kept | grep NOAUTH
			same "$(as cache config get maxmemory | tail -1) $(as cache config get lazyfree-lazy-expire | tail -1)" '10485760 yes'
			not grep -rFf /etc/kedge/secrets/cache /etc/redis`,
		more: func(n *node) {
			const unharmed = functions + `systemctl restart redis-server; same "$(as cache get kept)" yes`
			n.refuses("Redis[main]/File[config]", "must be a memory value", unharmed, use("Redis[main]", open+"settings: {maxmemory: plenty}"))
			n.Write("/etc/kedge/secrets/empty", "")
			n.apply(use("Redis[main]", "listen: [0.0.0.0], password: empty")).has("Redis[main]/File[users]", "none failed", "the password is empty")
			n.sh(unharmed)

			logged := use("Redis[main]", open+"settings: {appendonly: true}")
			n.refuses("Redis[main]/File[config]", "CONFIG SET appendonly yes", unharmed, logged)
			n.sh(functions + eventuallyFunction + `as cache config set appendonly yes
				eventually sh -c 'ls /var/lib/redis/appendonlydir/*.incr.aof'`)
			n.apply(logged).succeeded()
			n.refuses("Redis[main]/File[config]", "CONFIG SET appendonly no", unharmed, use("Redis[main]", open))
			n.sh(`echo 'dbfilename "own.rdb"' >>/etc/redis/redis.conf`)
			n.refuses("Redis[main]/File[config]", "dbfilename=dump.rdb", "sed -i /own.rdb/d /etc/redis/redis.conf", logged)
		},
		gone: "not command -v redis-server; not pgrep redis-server; not test -e /etc/redis/users.acl; test -s /var/lib/redis/dump.rdb",
	}
}

// postgresqlFunctions ask as the superuser, and as the role shop from an address of the loopback.
const postgresqlFunctions = eventuallyFunction + `
sql() { runuser -u postgres -- psql -XAt -v ON_ERROR_STOP=1 -c "$@"; }
shows() { [ "$(sql "SHOW $1")" = "$2" ]; }
as() { PGPASSWORD=$(cat "/etc/kedge/secrets/$1") psql -XAtw "host=$2 port=$(sql 'SHOW port') user=shop dbname=shop" -c "$3"; }
`

// watchedPsql notes the arguments and variables that ps shows while the module runs psql, among the server's logs.
const watchedPsql = `#!/bin/sh
[ -z "$PGCLUSTER" ] || ps axeww >>/var/log/postgresql/processes.log
exec /usr/bin/psql "$@"
`

func postgresqlCase() moduleCase {
	const server = `listen: [0.0.0.0], port: 5433, access: {web: {database: shop, role: shop, from: [192.0.2.1]}}, `
	role := use("PostgresqlRole[shop]", "password: rotated, createDatabases: true")
	database := use("PostgresqlDatabase[shop]", "owner: shop", `requires: ["PostgresqlRole[shop]"]`)
	return moduleCase{
		name:      "postgresql",
		functions: postgresqlFunctions,
		prepare:   func(n *node) { n.Write("/usr/local/bin/psql", watchedPsql) },
		setup:     "ip address add 192.0.2.1/32 dev lo; ip address add 192.0.2.2/32 dev lo",
		secrets:   map[string]string{"first": " first " + awkward, "rotated": "rotated password"},
		present: []document{
			use("Postgresql[main]", "settings: {log_statement: all, log_min_duration_statement: 0}"),
			use("PostgresqlRole[shop]", "password: first"), database,
		},
		holds: `same "$(as first 127.0.0.1 'SELECT current_user')" shop
			same "$(sql "SELECT datdba::regrole, pg_encoding_to_char(encoding) FROM pg_database WHERE datname = 'shop'")" 'shop|UTF8'
			as first 127.0.0.1 'CREATE TABLE IF NOT EXISTS orders AS SELECT 42 AS id'
			not as rotated 127.0.0.1 'SELECT 1'; not as first 192.0.2.1 'SELECT 1'; not as first 127.0.0.1 'CREATE DATABASE other'
			grep -q 'CREATE DATABASE "shop"' /var/log/postgresql/postgresql-17-main.log; grep -q 'psql -Xc .password' /var/log/postgresql/processes.log
			journalctl >/tmp/journal; not grep -F -e 'SCRAM-SHA-256$' -f /etc/kedge/secrets/first /var/log/postgresql/*.log /tmp/journal`,
		drifts: map[string]string{
			"password and owner": `sql "ALTER ROLE shop PASSWORD NULL; ALTER DATABASE shop OWNER TO postgres"`,
			"stopped":            "systemctl stop postgresql@17-main",
		},
		changed: []document{use("Postgresql[main]", server+"settings: {shared_buffers: 16MB}"), role, database},
		holdsChanged: `same "$(as rotated 192.0.2.1 'SELECT id FROM orders')" 42
			not as first 192.0.2.1 'SELECT 1'; not as rotated 192.0.2.2 'SELECT 1'
			(export PGSSLMODE=disable; not as rotated 192.0.2.1 'SELECT 1')
			shows shared_buffers 16MB; same "$(sql "SELECT rolcreatedb FROM pg_roles WHERE rolname = 'shop'")" t`,
		more: func(n *node) {
			sh := func(script string) string { n.t.Helper(); return n.sh(postgresqlFunctions + script) }
			started := sh(`sql 'SELECT pg_postmaster_start_time()'`)
			reloaded := use("Postgresql[main]", server+"settings: {shared_buffers: 16MB, search_path: "+yamlText(`"it's\"`)+"}")
			n.apply(reloaded, role, database).succeeded()
			sh(`eventually shows search_path '"it'\''s\"'; same "$(sql 'SELECT pg_postmaster_start_time()')" '` + started + `'`)

			module := " " + strings.Join(strings.Fields(n.Read(fleetDir+"/modules/postgresql/module.yaml")), " ")
			for setting := range strings.FieldsSeq(sh(`sql "SELECT name FROM pg_settings WHERE context = 'postmaster'
				AND name !~ '^(listen_addresses|port|recovery_target.*|.*_file|.*_director(y|ies))$'"`)) {
				if !strings.Contains(module, " "+setting+" ") {
					n.t.Errorf("the module does not know that %s needs a restart", setting)
				}
			}

			n.refuses("Postgresql[main]/File[settings]", "work_memory", "", use("Postgresql[main]", server+"settings: {shared_buffers: 16MB, work_memory: 1}"))
			n.declare(use("Postgresql[main]", strings.Replace(server, "192.0.2.1", "192.0.2.1/33", 1)+"settings: {shared_buffers: 16MB}"))
			n.kedge("kedge apply --atomic").has("Postgresql[main]/Exec[judge]", "update failed", "192.0.2.1/33")
			n.declare(use("Postgresql[main]", server+"settings: {shared_buffers: 16MB, ssl_cert_file: /nonexistent}"))
			n.kedge("kedge apply --atomic").has("Postgresql[main]/Service[cluster]", "update failed", "/nonexistent")
			sh(`sql "ALTER SYSTEM SET search_path = other"`)
			n.refuses("Postgresql[main]/Exec[judge]", "postgresql.auto.conf overrides search_path", postgresqlFunctions+"sql 'ALTER SYSTEM RESET ALL'", reloaded)

			// The database outlives the pruning of its use, and of the server.
			n.declare()
			n.apply().succeeded()
			n.apply(reloaded, use("PostgresqlRole[guest]", ""), use("PostgresqlDatabase[guest]", "")).succeeded()
			sh(`same "$(as rotated 192.0.2.1 'SELECT id FROM public.orders')" 42; sql 'SET ROLE guest' guest`)
			n.apply(reloaded, use("PostgresqlRole[guest]", "drop: true"), use("PostgresqlDatabase[guest]", "drop: true")).succeeded()
			sh(`not sql 'SET ROLE guest'; not sql 'SELECT 1' guest`)
		},
		gone: `not pgrep -x postgres; not test -e /usr/lib/postgresql/17/bin/postgres; not test -e /etc/postgresql/17/main/conf.d/kedge.conf
			same "$(ls /var/lib/postgresql/17/main/base | wc -l)" 4`,
	}
}
