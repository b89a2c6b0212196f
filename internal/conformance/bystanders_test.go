//go:build system

package conformance_test

import (
	"maps"
	"testing"

	"kedge/internal/testbed"
)

// bystanderScenarios take scripts that define the services db, web, which needs db, and edge, which needs web, and
// the shell functions start, stop and up.
func bystanderScenarios(services, functions string) map[string]func(*node) {
	failing := declare("Exec[fail]", "command: 'false', creates: /nowhere")
	return map[string]func(*node){
		"a service cannot run without one that it needs": func(n *node) {
			n.sh(services + functions + `start web`)
			n.declare(declare("Service[db]", "state: stopped"), declare("Service[web]", running))
			n.apply().has("Service[db]", "update failed", "Service[web], which is declared running")
			n.sh(functions + `up web; up db; stop db`)
			n.apply().has("Service[db]", "update failed", "Service[web], which is declared running")
			n.sh(functions + `up web`)
		},
		"an undo starts what a stop took along": func(n *node) {
			n.sh(services + functions + `start edge`)
			n.declare(declare("Service[db]", "state: stopped"), failing)
			n.kedge("kedge apply --atomic").has("Service[db]", "update converged", "which stops", "web", "edge")
			n.sh(functions + `up db; up web; up edge`)
		},
		"an undo stops what a start pulled in": func(n *node) {
			n.sh(services + functions + `stop db`)
			n.declare(declare("Service[edge]", running), failing)
			n.kedge("kedge apply --atomic").has("Service[edge]", "update converged")
			n.sh(functions + `not up db; not up web; not up edge`)
		},
	}
}

func TestSystemdTakesServicesAlong(t *testing.T) {
	const services = putFunction + `put db.service [Service] "$idle"; put alt.service [Unit] Conflicts=db.service After=db.service [Service] "$idle"
		put web.service [Unit] Requires=db.service After=db.service [Service] "$idle"
		put edge.service [Unit] BindsTo=web.service After=web.service [Service] "$idle"; systemctl daemon-reload
		`
	const functions = `start() { systemctl start $1; }; stop() { systemctl stop $1; }; up() { systemctl is-active $1; }; `
	all := bystanderScenarios(services, functions)
	maps.Copy(all, map[string]func(*node){
		"two that conflict cannot both run": func(n *node) {
			n.sh(services + `systemctl start db`)
			n.declare(declare("Service[db]", running), declare("Service[alt]", running))
			n.plan().has("Service[alt]", "update drifted", "which stops db.service")
			n.apply().has("Service[alt]", "update failed", "Service[db], which is declared running")
			n.sh(`systemctl is-active db`)
		},
		"an undo starts what conflicted": func(n *node) {
			n.sh(services + `systemctl start web`)
			n.declare(declare("Service[alt]", running), declare("Exec[fail]", "command: 'false', creates: /nowhere"))
			n.kedge("kedge apply --atomic").has("Service[alt]", "update converged")
			n.sh(functions + `up db; up web; not up alt`)
		},
		"one that only follows a stop is started again": func(n *node) {
			n.sh(services + `put own.service [Unit] PartOf=db.service After=db.service [Service] "$idle"; systemctl daemon-reload; systemctl start db own`)
			n.apply(declare("Service[db]", "state: stopped"), declare("Service[own]", running)).succeeded()
			n.sh(functions + `up own; not up db; stop own`)
		},
	})
	scenarios(t, testbed.Debian, all)
}

func TestOpenRCTakesServicesAlong(t *testing.T) {
	const services = scriptFunction + `script db 'start() { :; }'; script web 'depend() { need db; }' 'start() { :; }'
		script edge 'depend() { need web; }' 'start() { :; }'; rc-update -u
		`
	scenarios(t, testbed.OpenRC, bystanderScenarios(services, `start() { rc-service $1 start; }; stop() { rc-service $1 stop; }; up() { rc-service $1 status; }; `))
}
