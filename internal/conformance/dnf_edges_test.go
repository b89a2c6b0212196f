//go:build system

package conformance_test

import (
	"net/http"
	"slices"
	"testing"

	"kedge/internal/testbed"
)

func TestDnfInTightSpots(t *testing.T) {
	boot := func(t testbed.T) *testbed.Machine {
		m := testbed.RHEL(t)
		m.AddRPMs(
			pkg{Name: "old", Files: map[string]string{"/etc/old.conf": "default"}}, pkg{Name: "new", Fields: []string{"Obsoletes: old < 2", "Provides: old = 2"}},
			pkg{Name: "tuned", Files: map[string]string{"/etc/edited.conf": "default", "/etc/plain.conf": "default"}},
			pkg{Name: "stuck", Version: "1-1", PreRemove: "error('no')"}, pkg{Name: "stuck", Version: "2-1"},
			pkg{Name: "editor", Fields: []string{"Provides: edit"}}, pkg{Name: "pager", Fields: []string{"Provides: page"}},
			pkg{Name: "twin"}, pkg{Name: "twin-1.0"}, pkg{Name: "patient"},
		)
		return m
	}
	undone := func(n *node, documents ...document) pass {
		n.declare(slices.Concat(documents, lateFailure)...)
		failed := n.kedge(atomicApply).has("Check[no-marker]", "none failed")
		if len(failed.NotUndone) > 0 {
			n.t.Errorf("not undone: %v", failed.NotUndone)
		}
		return failed
	}
	scenarios(t, boot, map[string]func(*node){
		"an undo brings back what a successor replaced, and edited files": func(n *node) {
			n.sh(`rpm -i /opt/rpms/*/old-* /opt/rpms/*/tuned-*; cd /etc; echo mine | tee edited.conf >old.conf; echo stale >plain.conf.rpmsave`)
			undone(n, declare("Package[new]", ""), declare("Package[old]", "state: absent"), declare("Package[tuned]", "state: absent")).
				has("Package[tuned]", "remove converged", "/etc/edited.conf.rpmsave")
			n.sh(`rpm -q old tuned; not rpm -q new; cd /etc; same "$(cat edited.conf old.conf plain.conf | xargs) $(echo *.rpm*)" 'mine mine default plain.conf.rpmsave'`)
		},
		"a version that would not go is drift": func(n *node) {
			n.sh(`rpm -i /opt/rpms/*/stuck-1-*`)
			n.apply(declare("Package[stuck]", "version: 2")).has("Package[stuck]", "update drifted", "1-1", "dnf check")
			n.sh(`not dnf check; rpm -e --noscripts stuck-1`)
			n.apply().isSilent()
		},
		"a provider is pruned, unless it is declared by its own name": func(n *node) {
			n.apply(declare("Package[edit]", "", "prune: true"), declare("Package[page]", "", "prune: true")).succeeded()
			n.apply(declare("Package[pager]", "")).succeeded()
			n.sh(`not rpm -q editor; rpm -q pager`)
		},
		"a name and a version are not taken for another name": func(n *node) {
			n.apply(declare("Package[twin]", "version: '1.0'")).has("Package[twin]", "create failed", "named twin-1.0")
			n.sh(`rpm -qa | not grep twin`)
		},
		"the lock message of dnf 5 means another try": func(n *node) {
			n.Write("/usr/local/bin/dnf", `#!/bin/sh
				case $* in *install*-y) rm "$0"; echo 'Failed to obtain rpm transaction lock. Another transaction is in progress.' >&2; exit 1; esac
				exec /usr/bin/dnf "$@"`)
			n.apply(declare("Package[patient]", "")).succeeded()
			n.sh(`rpm -q patient; not test -e /usr/local/bin/dnf`)
		},
		"a secret address is in no log that users can read": func(n *node) {
			listener := n.ListenOn("8123")
			defer listener.Close()
			go func() { _ = http.Serve(listener, http.NotFoundHandler()) }() // until the listener closes
			n.secret("token", "hunter2-dnf")
			n.sh(`rm -f /var/log/dnf.librepo.log; touch /var/log/dnf.log; chmod 644 /var/log/dnf.log`)
			n.apply(declare("Repository[r]", `url: "http://127.0.0.1:8123/{{ secrets.token }}", unsigned: true`)).has("Repository[r]", "create failed")
			n.sh(`grep -r hunter2-dnf /var/log; ` + asNobody + `grep -rs hunter2-dnf /var/log /var/cache/dnf | not grep .`)
		},
	})
}
