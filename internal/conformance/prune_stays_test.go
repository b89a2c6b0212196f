//go:build system

package conformance_test

import (
	"slices"
	"testing"

	"kedge/internal/testbed"
)

// The property tests leave out what stays by design. These show that it does.
func TestWhatUndoAndPruningLeave(t *testing.T) {
	boot := func(t testbed.T) *testbed.Machine {
		m := testbed.Debian(t)
		m.AddDebs(
			pkg{Name: "library"}, pkg{Name: "shared"}, pkg{Name: "theirs", Fields: []string{"Depends: shared"}},
			pkg{Name: "moving", Version: "1.0-1"}, pkg{Name: "moving", Version: "2.0-1"},
			pkg{
				Name: "database", Fields: []string{"Depends: library"}, Files: map[string]string{"/etc/database.conf": "packaged\n"},
				PostInstall: "mkdir -p /var/lib/database", PostRemove: `[ "$1" != purge ] || rm -r /var/lib/database`,
			})
		return m
	}
	prune := func(n *node) pass {
		n.t.Helper()
		n.policy = pruneAll
		n.declare()
		return n.apply()
	}
	pruning := func(n *node, documents ...document) {
		n.t.Helper()
		n.policy = pruneAll
		n.apply(documents...).succeeded()
	}
	scenarios(t, boot, map[string]func(*node){
		"a package's data and its dependencies": func(n *node) {
			pruning(n, declare("Package[database]", ""))
			n.sh(`echo rows >/var/lib/database/table`)
			prune(n).has("Package[database]", "remove converged")
			n.sh(`not test -e /etc/database.conf; not test "$(dpkg-query -W -f '${db:Status-Status}' database)" = installed
				grep rows /var/lib/database/table; dpkg --status library`)
		},
		"a package that another has come to need": func(n *node) {
			pruning(n, declare("Package[shared]", ""))
			n.sh(`apt-get -qy install theirs`)
			prune(n)
			n.sh(`same "$(dpkg-query -W -f '${db:Status-Status} ' shared theirs)" 'installed installed '`)
		},
		"an upgrade": func(n *node) {
			n.sh(`apt-get -qy install moving=1.0-1`)
			n.declare(slices.Concat([]document{declare("Package[moving]", "version: 2.0-1")}, lateFailure)...)
			if failed := n.kedge(atomicApply); len(failed.NotUndone) != 1 || failed.NotUndone[0].Ref != "Package[moving]" {
				n.t.Errorf("want the upgrade named as not undone, and got %v", failed.NotUndone)
			}
			n.sh(`same "$(dpkg-query -W -f '${Version}' moving)" 2.0-1; not test -e /srv/marker`)
		},
		"a directory with data, and a home": func(n *node) {
			pruning(n, declare("Directory[uploads]", "path: /srv/uploads"), declare("User[ada]", "uid: 4201, authorizedKeys: ["+key+"]"))
			n.sh(`echo photo | tee /srv/uploads/cat /home/ada/cat`)
			prune(n)
			n.sh(`grep photo /srv/uploads/cat; grep photo /home/ada/cat; not getent passwd ada`)
		},
		"no access comes back": func(n *node) {
			n.sh(`useradd -m -G sudo -p '$5$own$hash' eve; mkdir /home/eve/.ssh; echo 'ssh-rsa AAAA eve' >/home/eve/.ssh/authorized_keys
				chown -R eve /home/eve; useradd -p '$5$own$hash' mallory; useradd trent`)
			n.secret("eve", hash)
			pruning(n, declare("User[eve]", "groups: [], passwordRef: eve, authorizedKeys: ["+key+"]"),
				declare("User[mallory]", "locked: true"), declare("User[trent]", "state: absent"))
			prune(n)
			n.sh(`same "$(id -Gn eve)" eve; not grep -rs ssh- /home/eve/.ssh; not grep -F 'eve:$5$own' /etc/shadow
				grep '^mallory:!' /etc/shadow; not getent passwd trent`)
		},
	})
}
