//go:build system

package conformance_test

import (
	"encoding/json"
	"testing"

	"kedge/internal/testbed"
)

func TestLibraryWebServers(t *testing.T) {
	conformModules(t, daemonCase(), nginxCase(t), haproxyCase(t), nodeExporterCase())
}

// awkward has what a unit, a shell, SQL or a configuration file would take for syntax.
const awkward = `it's "50%n" of $HOME; \n # ü\`

// mirror answers with the argument, variable or header that the path names, and tries to write to any other path.
const mirror = `#!/usr/bin/python3
import http.server, os, sys
class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        _, kind, key = (self.path + "//").split("/")[:3]
        if kind == "argument": text = sys.argv[int(key)]
        elif kind == "variable": text = os.environ[key]
        elif kind == "header": text = self.headers[key]
        elif kind == "write": text = str(os.access(self.path[len("/write"):], os.W_OK))
        else: text = sys.argv[1]
        self.send_response(200); self.end_headers(); self.wfile.write(text.encode())
http.server.ThreadingHTTPServer(("", int(sys.argv[1])), Mirror).serve_forever()
`

// webFunctions let a script ask for a page, and know a server by its certificate.
const webFunctions = eventuallyFunction + `
serves() { want=$1; shift; [ "$(curl -fsS "$@")" = "$want" ]; }
secure() { serves "$1" --cacert "/etc/kedge/secrets/$2" --resolve "shop.example.com:$3:127.0.0.1" "https://shop.example.com:$3/$4"; }
refused() { ! curl -so /dev/null "$1"; }
pid() { systemctl show --value -p MainPID "$1"; }
`

// withMirrors starts a mirror on each port, unless it runs already.
func withMirrors(ports ...string) func(*node) {
	return func(n *node) {
		n.Write("/usr/local/bin/mirror", mirror)
		for _, port := range ports {
			n.Run(`systemctl -q is-active "mirror-$1" || systemd-run -q --unit "mirror-$1" mirror "$1"`, port)
			n.Await(`curl -fs "127.0.0.1:$1"`, port)
		}
	}
}

func yamlText(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// refuses applies documents that a validator must turn down with these words, and then runs a script.
func (n *node) refuses(ref, words, afterwards string, documents ...document) {
	n.t.Helper()
	n.apply(documents...).has(ref, "update failed", words)
	n.sh(afterwards)
}

// failsOnTakenPort applies documents that listen on the port of a mirror, with modules that do not wait for a port.
func (n *node) failsOnTakenPort(ref string, documents ...document) {
	n.t.Helper()
	const edit = `find "$1/modules" -name module.yaml -exec sed -i "$2" {} +`
	n.Run(edit, fleetDir, "s/(seq 150)/(seq 1)/")
	n.apply(documents...).has(ref, "update failed", "does not listen on port 9001")
	n.Run(edit, fleetDir, "s/(seq 1)/(seq 150)/")
}

func daemonCase() moduleCase {
	return moduleCase{
		name:      "daemon",
		functions: webFunctions,
		prepare:   withMirrors(),
		setup:     "mkdir -m 777 /srv/open",
		secrets:   map[string]string{"awkward": awkward, "token": "first line\n  second " + awkward + "\nthird"},
		present: []document{use("Daemon[mirror]", `command: [/usr/local/bin/mirror, 8001, `+yamlText(awkward)+`, ";", ""],
  environment: {TOKEN: "{{ secrets.token }}"}, check: "http://127.0.0.1:8001/"`)},
		holds: `systemctl -q is-active mirror; systemctl -q is-enabled mirror
			eventually serves "$(cat /etc/kedge/secrets/token)" 127.0.0.1:8001/variable/TOKEN
			serves "$(cat /etc/kedge/secrets/awkward)" 127.0.0.1:8001/argument/2
			serves ';' 127.0.0.1:8001/argument/3; serves '' 127.0.0.1:8001/argument/4
			serves /var/lib/mirror 127.0.0.1:8001/variable/HOME
			same "$(ps -o user= -p "$(pid mirror)")" mirror
			grep -q '^NoNewPrivs:.1' "/proc/$(pid mirror)/status"
			serves True 127.0.0.1:8001/write/var/lib/mirror; serves False 127.0.0.1:8001/write/srv/open
			runuser -u nobody -- sh -c 'systemctl show mirror; cat /etc/default/mirror.env || true' >/tmp/public 2>&1
			not grep 'first line' /tmp/public`,
		drifts: map[string]string{"stopped": "systemctl stop mirror"},
		changed: []document{use("Daemon[mirror]", `command: [/usr/local/bin/mirror, 8002], writable: [/srv/open],
  service: {LimitNOFILE: 777, NoNewPrivileges: null}, check: "http://127.0.0.1:8002/"`)},
		holdsChanged: `serves True 127.0.0.1:8002/write/srv/open; refused 127.0.0.1:8001
			grep -q 'open files *777' "/proc/$(pid mirror)/limits"`,
		more: func(n *node) {
			n.refuses("Daemon[mirror]/File[unit]", "LimitNOFLIE", "curl -f 127.0.0.1:8002",
				use("Daemon[mirror]", `command: [/usr/local/bin/mirror, 8002], service: {LimitNOFLIE: 1}`))
			n.refuses("Daemon[systemd-logind]/Exec[name-is-free]", "another name", "not test -e /etc/systemd/system/systemd-logind.service",
				use("Daemon[systemd-logind]", "command: [/usr/local/bin/mirror, 8002]"))
		},
		gone: "not getent passwd mirror; not systemctl cat mirror; refused 127.0.0.1:8001; refused 127.0.0.1:8002; not test -e /etc/default/mirror.env",
	}
}

func nginxCase(t *testing.T) moduleCase {
	files := use("NginxSite[files]", `root: "/srv/a b;c"`)
	changed := []document{
		use("Nginx[main]", `workers: 3, http: {add_header: 'X-Shop "a; b"', server_tokens: true}`),
		use("NginxSite[shop]", `domains: [shop.example.com], proxy: "http://127.0.0.1:9001", tls: renewed, redirect: false,
  config: "location = /own { return 200 own; }"`),
	}
	return moduleCase{
		name:      "nginx",
		functions: webFunctions,
		prepare:   withMirrors("9001"),
		setup:     `mkdir "/srv/a b;c"; echo files >"/srv/a b;c/index.html"`,
		secrets: map[string]string{
			"first": testbed.Certificate(t, "shop.example.com"), "renewed": testbed.Certificate(t, "shop.example.com"), "broken": "no certificate",
		},
		present: []document{files, use("NginxSite[shop]", `domains: [shop.example.com], proxy: "http://127.0.0.1:9001", tls: first`)},
		holds: `systemctl -q is-active nginx
			eventually serves files -H 'Host: unknown' 127.0.0.1
			eventually secure https first 443 header/X-Forwarded-Proto
			eventually serves https://shop.example.com/cart -o /dev/null -w '%{redirect_url}' -H 'Host: shop.example.com' 127.0.0.1/cart
			same "$(stat -c %a /etc/nginx/conf.d/shop.pem)" 600
			pid nginx >/tmp/nginx-pid`,
		drifts:  map[string]string{"stopped": "systemctl stop nginx"},
		changed: changed,
		holdsChanged: `nginx -T | grep 'location = /own'
			workers() { [ "$(pgrep -cP "$(pid nginx)")" = 3 ]; }
			eventually secure own renewed 443 own; eventually workers
			serves 9001 -H 'Host: shop.example.com' 127.0.0.1
			curl -si 127.0.0.1 >/tmp/answer; grep 'X-Shop: a; b' /tmp/answer; grep 'Server: nginx/' /tmp/answer
			same "$(pid nginx)" "$(cat /tmp/nginx-pid)"`,
		more: func(n *node) {
			const unharmed = webFunctions + "nginx -t; secure own renewed 443 own"
			n.refuses("Nginx[main]/File[config]", `unknown directive "gzap"`, unharmed, use("Nginx[main]", "http: {gzap: true}"), changed[1])
			n.refuses("NginxSite[shop]/File[certificate]", "", unharmed, changed[0], use("NginxSite[shop]", `root: /srv, tls: broken`))
			n.apply(changed[0], changed[1], use("NginxSite[twin]", "domains: [shop.example.com], root: /srv")).
				has("NginxSite[twin]/File[config]", "create failed", "site-shop.example.com-on-port-80")
			n.apply(changed...).succeeded()
			n.failsOnTakenPort("NginxSite[taken]/Exec[port-9001]", changed[0], changed[1], use("NginxSite[taken]", "root: /srv, port: 9001"))
		},
		gone: "not command -v nginx; refused 127.0.0.1; not test -e /etc/nginx/conf.d/shop.pem; not test -e /etc/nginx/conf.d/shop.conf",
	}
}

func haproxyCase(t *testing.T) moduleCase {
	// The mirrors answer on every address of the loopback, and nothing does on [::1].
	const proxies = `proxies: {
  shop: {port: 8443, tls: true, servers: {up: 127.0.0.1, down: "::1"}, serverPort: 9002, check: /},
  raw: {port: 8080, mode: tcp, servers: {only: 127.0.0.1}, serverPort: 9001}}`
	return moduleCase{
		name:      "haproxy",
		functions: webFunctions + `servers() { echo 'show stat' | curl -s --unix-socket /run/haproxy/admin.sock telnet://local | cut -d, -f1,2,18; }` + "\n" + `is() { servers | grep -qx "$1"; }`,
		prepare:   withMirrors("9001", "9002"),
		secrets:   map[string]string{"first": testbed.Certificate(t, "shop.example.com"), "broken": "no certificate"},
		present:   []document{use("Haproxy[main]", `proxies: {shop: {port: 8081, servers: {only: 127.0.0.1}, serverPort: 9001}}`)},
		holds: `systemctl -q is-active haproxy
			eventually serves 127.0.0.1 127.0.0.1:8081/header/X-Forwarded-For
			eventually refused 127.0.0.1:8080
			pid haproxy >/tmp/haproxy-pid`,
		drifts:  map[string]string{"stopped": "systemctl stop haproxy"},
		changed: []document{use("Haproxy[main]", "tls: first, "+proxies)},
		holdsChanged: `grep 'listen raw' /etc/haproxy/haproxy.cfg
			eventually serves 9001 127.0.0.1:8080
			eventually is shop,down,DOWN; eventually is shop,up,UP
			eventually secure 9002 first 8443 ''
			same "$(pid haproxy)" "$(cat /tmp/haproxy-pid)"`,
		more: func(n *node) {
			const unharmed = webFunctions + "haproxy -c -f /etc/haproxy/haproxy.cfg; eventually secure 9002 first 8443 ''"
			n.refuses("Haproxy[main]/File[certificate]", "", unharmed, use("Haproxy[main]", "tls: broken, "+proxies))
			n.refuses("Haproxy[main]/File[config]", "balance", unharmed,
				use("Haproxy[main]", "tls: first, proxies: {shop: {port: 80, servers: {}, balance: fairly}}"))
			n.failsOnTakenPort("Haproxy[main]/Exec[port-taken]", use("Haproxy[main]", "proxies: {taken: {port: 9001, servers: {}}}"))
		},
		gone: "not command -v haproxy; refused 127.0.0.1:8080; refused 127.0.0.1:8081; not test -e /etc/haproxy/certificate.pem",
	}
}

func nodeExporterCase() moduleCase {
	return moduleCase{
		name:      "node-exporter",
		functions: webFunctions + `collects() { curl -fs "$1/metrics" | grep "^node_scrape_collector_success{collector=\"$2\"}"; }`,
		present:   []document{use("NodeExporter[main]", "")},
		holds: `systemctl -q is-active prometheus-node-exporter
			eventually collects 127.0.0.1:9100 loadavg; not collects 127.0.0.1:9100 processes; refused 127.0.0.2:9100`,
		drifts:       map[string]string{"open": `echo ARGS= >/etc/default/prometheus-node-exporter; systemctl stop prometheus-node-exporter`},
		changed:      []document{use("NodeExporter[main]", "listen: 0.0.0.0, port: 9101, collectors: {processes: true, loadavg: false}")},
		holdsChanged: "collects 127.0.0.2:9101 processes; not collects 127.0.0.2:9101 loadavg",
		more: func(n *node) {
			n.refuses("NodeExporter[main]/File[arguments]", "collector.procs", "curl -f 127.0.0.1:9101", use("NodeExporter[main]", "collectors: {procs: true}"))
		},
		gone: "not command -v prometheus-node-exporter; refused 127.0.0.1:9100; refused 127.0.0.1:9101",
	}
}
