package modules_test

import (
	"strings"
	"testing"
)

func TestServersRefuseWhatWouldBeInjectedOrUnsafe(t *testing.T) {
	const proxy = "{port: 80, servers: {a: 192.0.2.1}"
	wantRefusals(t, []refusal{
		{"Daemon", "a.socket", "command: [/bin/a]", "the name must be"},
		{"Daemon", "kedge", "command: [/bin/a]", "Kedge's own"},
		{"Daemon", "a", "command: []", "absolute path"},
		{"Daemon", "a", "command: [+/bin/a]", "absolute path"},
		{"Daemon", "a", `command: [/bin/a], user: "a\nUser=root"`, "user must be"},
		{"Daemon", "a", `command: [/bin/a], environment: {"A=1\nB": 2}`, "not the name of a variable"},
		{"Daemon", "a", `command: [/bin/a], writable: ["/srv /etc"]`, "not a plain absolute path"},
		{"Daemon", "a", `command: [/bin/a], service: {Nice: "1\nUser=root"}`, "on one line"},
		{"Daemon", "a", `command: [/bin/a], service: {Nice: '1\'}`, "on one line"},
		{"Daemon", "a", `command: [/bin/a], service: {SupplementaryGroups: [a, b]}`, "cannot write a list"},

		{"Nginx", "a", `http: {gzip: "on; autoindex on"}`, "one directive"},
		{"Nginx", "a", `http: {add_header: 'A "open'}`, "one directive"},
		{"NginxSite", "a", "", "either root or proxy"},
		{"NginxSite", "a", `root: /srv, proxy: "http://a"`, "either root or proxy"},
		{"NginxSite", "a", `root: '/srv"; autoindex "on'`, "root must be"},
		{"NginxSite", "a", `root: /srv/$arg_dir`, "root must be"},
		{"NginxSite", "a", `proxy: "http://a; autoindex on"`, "proxy must be"},
		{"NginxSite", "a", `root: /srv, domains: ["a; autoindex on"]`, "not a domain"},

		{"Haproxy", "a", "proxies: {}", "must have an entry"},
		{"Haproxy", "a", `proxies: {"a b": ` + proxy + "}}", "not a name"},
		{"Haproxy", "a", "proxies: {a: " + proxy + ", chek: /}}", `"chek" is not one of`},
		{"Haproxy", "a", "proxies: {a: " + proxy + `, check: "/\n stats enable"}}`, "check must match"},
		{"Haproxy", "a", "proxies: {a: " + proxy + ", tls: true}}", "needs the parameter tls"},
		{"Haproxy", "a", `proxies: {a: {port: 80, servers: {a: "192.0.2.1 backup"}}}`, "a name with an address"},
		{"Haproxy", "a", `proxies: {a: {port: 80, servers: {a: "192.0.2.1:81"}}}`, "no port"},
		{"Haproxy", "a", `proxies: {a: {servers: {}}}`, "port"},

		{"Redis", "a", "listen: [0.0.0.0]", "give a password"},
		{"Redis", "a", "listen: [127.0.0.1, 192.0.2.1]", "give a password"},
		{"Redis", "a", `listen: ["127.0.0.1 0.0.0.0"]`, "not an IP address"},
		{"Redis", "a", "settings: {dir: /srv}", "leave the data behind"},
		{"Redis", "a", "settings: {dbfilename: a.rdb}", "leave the data behind"},
		{"Redis", "a", "listen: []", "must have an address"},
		{"Redis", "a", "settings: {bind: 0.0.0.0}", "who can connect"},
		{"Redis", "a", "settings: {BIND: 0.0.0.0}", "small letters"},
		{"Redis", "a", `settings: {hz: "10\nbind 0.0.0.0"}`, "on one line"},

		{"NodeExporter", "a", `listen: "$(reboot)"`, "an IP address"},
		{"NodeExporter", "a", `collectors: {"cpu --log.level=debug": true}`, "a name with true or false"},

		{"Postgresql", "a", "listen: [192.0.2.1]", "must have 127.0.0.1"},
		{"Postgresql", "a", `listen: [127.0.0.1, "a'"]`, "not an IP address"},
		{"Postgresql", "a", `settings: {work_mem: "1MB\nssl = off"}`, "on one line"},
		{"Postgresql", "a", "settings: {hba_file: /tmp/open}", "Debian's layout"},
		{"Postgresql", "a", "access: {a: {database: a, role: a}}", "just database, role and from"},
		{"Postgresql", "a", `access: {a: {database: a, role: "a 0.0.0.0/0 trust #", from: []}}`, "must be letters"},
		{"Postgresql", "a", `access: {a: {database: a, role: a, from: ["0.0.0.0/0 trust #"]}}`, "not an address"},
		{"PostgresqlRole", "a.b", "", "the name must be"},
		{"PostgresqlRole", strings.Repeat("a", 64), "", "the name must be"},
		{"PostgresqlRole", "postgres", "drop: true", "superuser"},
		{"PostgresqlDatabase", "template1", "drop: true", "server's own"},
		{"PostgresqlDatabase", "a", `owner: 'a"; DROP DATABASE b; --'`, "owner must be"},
		{"PostgresqlDatabase", "a", `locale: "C'"`, "locale must be"},
	})
}
