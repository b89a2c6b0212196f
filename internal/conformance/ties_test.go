//go:build system

package conformance_test

import (
	"slices"
	"strings"
	"testing"

	"kedge/internal/testbed"
)

const stopped = "state: stopped"

// The scripts of tiedServices have `pair NAME`, which makes NAME-db and NAME-web. The second needs the first,
// and starts only while /etc/NAME says good. `ctl VERB SERVICE` acts on one, and `up SERVICE` asks whether it runs.
const (
	systemdPairs = unitFunction + `pair() {
	echo good >/etc/$1; unit $1-db 'ExecStart=/bin/sleep infinity'
	unit $1-web "ExecStartPre=/bin/grep -q good /etc/$1" 'ExecStart=/bin/sleep infinity' '[Unit]' Requires=$1-db.service After=$1-db.service
}
ctl() { systemctl $1 $2; }
up() { systemctl -q is-active $1; }
`
	openRCPairs = scriptFunction + `pair() {
	echo good >/etc/$1; script $1-db command=/bin/sleep command_args=infinity command_background=true
	script $1-web command=/bin/sleep command_args=infinity command_background=true "depend() { need $1-db; }" "start_pre() { grep -q good /etc/$1; }"
	rc-update -u
}
ctl() { rc-service $2 $1; }
up() { rc-service -q $1 status; }
`
)

// undone applies documents with a failure after them, and wants exactly these references named as not undone.
func (n *node) undone(documents []document, remnants ...string) pass {
	n.t.Helper()
	n.declare(slices.Concat(documents, lateFailure)...)
	failed := n.kedge(atomicApply)
	var named []string
	for _, remnant := range failed.NotUndone {
		named = append(named, remnant.Ref)
	}
	if slices.Sort(named); !failed.Undone || !slices.Equal(named, remnants) {
		n.t.Fatalf("want all undone but %q; undone is %t, except %v:\n%s", remnants, failed.Undone, failed.NotUndone, failed)
	}
	return failed
}

// meanwhile stands for an operator, who acts after a resource has changed and before the pass fails.
func meanwhile(n *node, after, script string) document {
	n.Write("/tmp/meanwhile", "#!/bin/sh -e\n"+script+"\n")
	return declare("Check[meanwhile]", "command: /tmp/meanwhile", `requires: ["`+after+`"]`)
}

func tiedServices(prelude string) map[string]func(*node) {
	return map[string]func(*node){
		"a restart that takes a dependent down fails the pass": func(n *node) {
			n.sh(prelude + `pair b; ctl start b-web`)
			n.declare(declare("File[b]", "path: /etc/b, content: bad"), declare("Service[b-db]", running, `restartOn: ["File[b]"]`), declare("Service[b-web]", running))
			n.kedge(atomicApply).has("Service[b-web]", "update failed", "Service[b-db]")
			n.sh(prelude + `up b-db; up b-web; same "$(cat /etc/b)" good`)
		},
		"an undo starts nothing that somebody else has stopped": func(n *node) {
			n.sh(prelude + `pair c; pair d; ctl start c-web; ctl start d-web`)
			n.declare(declare("Service[c-db]", stopped))
			n.plan().has("Service[c-db]", "update drifted", "which stops c-web")
			n.undone([]document{declare("Service[c-db]", stopped), meanwhile(n, "Service[c-db]", prelude+`not() { ! "$@"; }; not up c-web; ctl stop d-web`)}).
				has("Check[meanwhile]", "none converged")
			n.sh(prelude + `up c-db; up c-web; not up d-web`)
		},
		"an undo stops nothing that somebody else has started": func(n *node) {
			n.sh(prelude + `pair f; pair g`)
			n.undone([]document{
				declare("Service[f-db]", running), declare("Service[g-web]", running),
				meanwhile(n, "Service[f-db]", prelude+`ctl start f-web; ctl restart g-db`),
			}, "Service[f-db]", "Service[g-db]")
			n.sh(prelude + `up f-db; up f-web; up g-db; not up g-web`)
		},
	}
}

func TestSystemdServicesMoveEachOther(t *testing.T) {
	all := tiedServices(systemdPairs)
	all["one unit by two names"] = func(n *node) {
		n.sh(systemdPairs + `pair i; ctl start i-db; ln -s i-db.service /etc/systemd/system/other.service; systemctl daemon-reload`)
		n.apply(declare("Service[i-db]", running), declare("Service[other]", stopped)).has("Service[other]", "update failed", "Service[i-db]")
		n.sh(systemdPairs + `up i-db`)
	}
	all["what a command spoils is repaired before the Checks"] = func(n *node) {
		n.sh(systemdPairs + `pair j; ctl start j-db`)
		n.apply(
			declare("File[j]", "path: /etc/j, content: mine"), declare("Service[j-db]", running),
			declare("Exec[j]", "command: 'systemctl stop j-db; echo theirs >/etc/j; touch /run/j', creates: /run/j", `requires: ["Service[j-db]"]`),
			declare("Check[j]", "command: systemctl is-active j-db, timeout: 5s"),
		).succeeded().has("Service[j-db]", "update converged", "Exec[j]")
		n.sh(systemdPairs + `up j-db; same "$(cat /etc/j)" mine`)
		n.apply().isSilent()
	}
	all["a service that rewrites its own trigger fails"] = func(n *node) {
		n.sh(unitFunction + `unit k "ExecStartPre=/bin/sh -c 'echo theirs >/etc/k'" Type=oneshot RemainAfterExit=yes ExecStart=/bin/true`)
		n.apply(declare("File[k]", "path: /etc/k, content: mine"), declare("Service[k]", running, `restartOn: ["File[k]"]`)).
			has("File[k]", "update failed", "differs again after Service[k]")
		n.sh(`same "$(cat /etc/k)" theirs`)
	}
	all["pruning puts back the links that were found"] = func(n *node) {
		const links = `find /etc/systemd/system -name 'l-*.service' -type l -printf '%p %l\n' | sort`
		before := n.sh(systemdPairs + `pair l; printf '[Service]\nExecStart=/bin/true\n' >/etc/systemd/system/l-static.service
			systemctl add-wants timers.target l-db l-static; ` + links)
		n.apply(declare("Service[l-db]", "enabled: false", "prune: true"), declare("Service[l-static]", "enabled: false", "prune: true"))
		n.sh(`not systemctl is-enabled l-db; same "$(` + links + `)" ''`)
		n.declare()
		n.apply().succeeded()
		wantSameState(n.t, "after pruning", before, n.sh(links))
	}
	scenarios(t, testbed.Debian, all)
}

func TestOpenRCServicesMoveEachOther(t *testing.T) {
	all := tiedServices(openRCPairs)
	all["pruning puts back the runlevel that was found"] = func(n *node) {
		n.sh(openRCPairs + `pair l; rc-update add l-db boot`)
		n.apply(declare("Service[l-db]", "enabled: false", "prune: true")).succeeded()
		n.declare()
		n.apply().succeeded()
		n.sh(`same "$(rc-update show | grep l-db | xargs)" 'l-db | boot'`)
	}
	all["a daemon that has outlived its supervisor"] = func(n *node) {
		orphan := func() {
			n.Await(`pgrep -fx '/bin/sleep 2005' | grep -Fxf /run/openrc/options/watched/child_pid`)
			n.sh(`kill -9 $(ps -o ppid= -p $(pgrep -fx '/bin/sleep 2005'))`)
			n.Await(`test $(ps -o ppid= -p $(pgrep -fx '/bin/sleep 2005')) = 1`)
		}
		n.sh(scriptFunction + `script watched supervisor=supervise-daemon command=/bin/sleep command_args=2005; rc-service watched start`)
		orphan()
		n.apply(declare("Service[watched]", running)).has("Service[watched]", "update converged", "without its supervisor")
		n.sh(`same "$(pgrep -cfx '/bin/sleep 2005')" 1`)
		orphan()
		n.apply(declare("Service[watched]", stopped)).succeeded()
		n.sh(`not pgrep -fx '/bin/sleep 2005'; not rc-service watched status`)
	}
	all["an inactive service has one verdict"] = func(n *node) {
		n.sh(scriptFunction + `script waiting 'start() { mark_service_inactive; return 1; }'`)
		n.apply(declare("Service[waiting]", running)).succeeded()
		n.sh(`rc-service waiting status 2>&1 | grep inactive`)
		n.apply().has("Service[waiting]", "none converged", "inactive")
	}
	all["a missing script is named"] = func(n *node) {
		n.sh(openRCPairs + `pair m; ctl start m-db; rm /etc/init.d/m-db /etc/init.d/m-web`)
		n.apply(declare("Service[m-db]", stopped)).has("Service[m-db]", "update failed", "/etc/init.d/m-db is missing")
		n.sh(`kill $(cat /run/m-db.pid)`)
		n.Await(`! ps -o stat= -p $(cat /run/m-db.pid) | grep -v Z`)
		n.apply().isSilent()
	}
	scenarios(t, testbed.OpenRC, all)
}

func parameter(name, value string) document {
	return declare("Sysctl[net.ipv4."+name+"]", `value: "`+value+`"`, "prune: true")
}

// Only parameters of the container's own network appear here.
func TestSysctlsMoveEachOther(t *testing.T) {
	const live = `cd /proc/sys/net/ipv4; cat ip_forward conf/all/accept_redirects conf/lo/forwarding | xargs`
	has := func(n *node, values string) { n.t.Helper(); n.sh(`same "$(` + live + `)" '` + values + `'`) }
	set := func(n *node, values string) {
		n.declare()
		n.apply().succeeded()
		n.Run(`cd /proc/sys/net/ipv4; echo $1 >ip_forward; echo $2 >conf/all/accept_redirects; echo $3 >conf/lo/forwarding`, strings.Fields(values)...)
	}
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"what another resets holds, now and at boot": func(n *node) {
			set(n, "1 0 1")
			n.apply(parameter("conf.all.accept_redirects", "0"), parameter("conf.lo.forwarding", "1"), parameter("ip_forward", "0")).succeeded()
			has(n, "0 0 1")
			n.apply().isSilent()
			n.sh(`printf 'net.ipv4.conf.all.accept_redirects = 0\nnet.ipv4.conf.lo.forwarding = 1\nnet.ipv4.ip_forward = 0\n' >/etc/sysctl.d/zz-kedge.conf`)
			n.apply().has("Sysctl[net.ipv4.ip_forward]", "update converged", "resets")
			n.sh(`sysctl -w net.ipv4.ip_forward=1; sysctl -p /etc/sysctl.d/zz-kedge.conf`)
			has(n, "0 0 1")
		},
		"undo and pruning put back what was reset": func(n *node) {
			set(n, "0 0 1")
			n.undone([]document{parameter("ip_forward", "1")})
			has(n, "0 0 1")
			n.apply(parameter("ip_forward", "1")).succeeded()
			n.declare()
			n.apply().succeeded()
			has(n, "0 0 1")
		},
		"one parameter by two names": func(n *node) {
			set(n, "0 1 0")
			n.apply(parameter("ip_forward", "1"), parameter("conf.all.forwarding", "0")).has("Sysctl[net.ipv4.ip_forward]", "none failed", "same parameter")
			has(n, "0 1 0")
			n.apply(parameter("ip_forward", "1"), parameter("conf.all.forwarding", "1")).succeeded()
			n.apply().isSilent()
		},
		"two that bound each other take one pass": func(n *node) {
			const ports = `sysctl -n net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start | xargs`
			before := n.sh(`sysctl -qw net.ipv4.ip_unprivileged_port_start=1024; ` + ports)
			n.apply(parameter("ip_local_port_range", "500 60000"), parameter("ip_unprivileged_port_start", "80")).succeeded()
			n.sh(`same "$(` + ports + `)" '500 60000 80'`)
			n.declare()
			n.apply().succeeded()
			wantSameState(n.t, "after pruning", before, n.sh(ports))
		},
	})
}
