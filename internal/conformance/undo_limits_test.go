//go:build system

package conformance_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"kedge/internal/testbed"
)

func TestUndoAndPruningInTightSpots(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a pass that fills the disk is undone": func(n *node) {
			n.sh("mkdir /small; mount -t tmpfs -o size=1m tmpfs /small; echo good >/small/conf")
			n.declare(
				declare("File[conf]", "path: /small/conf, content: bad"),
				declare("Exec[fill]", "command: 'cat /dev/zero >/small/filler', creates: /small/done"))
			n.kedge("kedge apply --atomic --state /small/state")
			n.sh(`same "$(cat /small/conf)" good`)
		},
		"a service that was kept down is not started on its way out": func(n *node) {
			n.AddDebs(testbed.Package{
				Name:        "eager",
				Files:       map[string]string{"/usr/lib/systemd/system/eager.service": "[Service]\nExecStart=/bin/sh -c 'echo >>/run/starts; exec sleep infinity'\n"},
				PostInstall: "systemctl daemon-reload; systemctl start eager",
			})
			const apply = "kedge apply --state /var/lib/eager"
			n.declare(declare("Package[eager]", "", "prune: true"), declare("Service[eager]", "state: stopped", "prune: true"))
			n.kedge(apply).succeeded()
			n.declare()
			n.kedge(apply).has("Package[eager]", "remove converged").succeeded()
			n.sh(`same "$(wc -l </run/starts)" 1`)
		},
		"a user at work loses access, and goes later": func(n *node) {
			const apply = "kedge apply --state /var/lib/busy"
			n.declare(declare("User[busy]", "memberOf: [adm], authorizedKeys: [ssh-ed25519 AAAA]", "prune: true"))
			n.kedge(apply).succeeded()
			n.sh("systemd-run -q -u at-work -p Type=exec --uid=busy sleep infinity")
			n.declare()
			n.kedge(apply).has("User[busy]", "skip skipped", "locked")
			n.sh(`not test -e /home/busy/.ssh/authorized_keys; same "$(id -nG busy)" busy; same "$(getent shadow busy | cut -d: -f8)" 2`)
			n.declare(declare("User[busy]", "", "prune: true"))
			n.kedge(apply).succeeded()
			n.sh(`same "$(getent shadow busy | cut -d: -f2,8)" '*:'; systemctl stop at-work`)
			n.declare()
			n.kedge(apply).has("User[busy]", "remove converged")
			n.sh("not getent passwd busy; test -d /home/busy")
		},
		"a tmpfs with data leaves fstab and keeps the data": func(n *node) {
			const apply = "kedge apply --state /var/lib/memory"
			n.declare(declare("Mount[m]", "path: /mnt/memory, device: tmpfs, fstype: tmpfs", "prune: true"))
			n.kedge(apply).succeeded()
			n.sh("echo data >/mnt/memory/f")
			n.declare()
			n.kedge(apply).has("Mount[m]", "remove converged", "until the next boot")
			n.sh(`same "$(cat /mnt/memory/f)" data; not grep -s memory /etc/fstab`)
		},
	})
}

func TestPruningThatCouldGoWrong(t *testing.T) {
	// ship applies a manifest with a state directory of the scenario's own.
	ship := func(n *node, documents ...document) pass {
		n.policy = "prune: true"
		n.declare(documents...)
		return n.kedge(fmt.Sprintf("kedge apply --atomic --state /var/lib/kedge/%x", sha256.Sum256([]byte(n.t.Name()))))
	}
	failing := declare("Exec[bad]", "command: 'false', creates: /never")
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a pruned package comes back with its configuration, or goes with it": func(n *node) {
			ship(n, declare("Package[nginx]", ""), declare("Package[nginx-common]", "")).succeeded()
			n.sh(`echo '# mine' >>/etc/nginx/nginx.conf; chmod 640 /etc/nginx/nginx.conf; rm /etc/nginx/sites-enabled/default; echo old >/etc/nginx/nginx.conf.bak`)
			const look = "cd /etc/nginx; find . -printf '%p %m %s\\n' | sort"
			before := n.sh(look)
			if undone := ship(n, failing).has("Package[nginx-common]", "remove converged"); len(undone.NotUndone) != 1 || n.sh(look) != before {
				n.t.Fatalf("%v stays, and the configuration is now:\n%s", undone.NotUndone, n.sh(look))
			}
			ship(n).succeeded()
			n.sh(`not test -e /etc/nginx/nginx.conf; not dpkg -s nginx-common; find /var/lib -name nginx.conf.bak | grep .`)
		},
		"a package that was undone enables its service on the next try": func(n *node) {
			ship(n, declare("Package[cron]", ""), failing)
			n.sh("not dpkg -s cron")
			ship(n, declare("Package[cron]", "")).succeeded()
			n.sh("systemctl is-enabled cron")
		},
		"a package that refuses to go is a leftover": func(n *node) {
			ship(n, declare("Package[sudo]", "")).succeeded()
			if left := ship(n).succeeded().Leftovers; len(left) != 1 || !strings.Contains(left[0].Reason, "Refusing to remove") {
				n.t.Fatalf("the leftovers are %v", left)
			}
			ship(n).isSilent()
			n.sh("sudo true")
		},
		"a service that is declared by its alias runs on": func(n *node) {
			n.sh(`printf '[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\nAlias=other.service\n' >/etc/systemd/system/one.service`)
			ship(n, declare("Service[one]", "state: running, enabled: true")).succeeded()
			n.unchangedBy("the new name", func() { ship(n, declare("Service[other]", "state: running, enabled: true")).isSilent() })
		},
		"a service that leaves with its file reads that no more": func(n *node) {
			n.sh("systemd-run -q -u reader sh -c 'cat /etc/reader.conf >/run/read; exec sleep infinity'")
			ship(n, declare("File[conf]", "path: /etc/reader.conf, content: ours"), declare("Service[reader]", "state: running", "restartOn: ['File[conf]']")).succeeded()
			n.Await("grep ours /run/read")
			ship(n).succeeded()
			n.Await("systemctl is-active reader && ! grep ours /run/read")
		},
	})
}

func TestTheNumbersOfARemovedAccountGoToNobodyElse(t *testing.T) {
	for name, boot := range map[string]func(testbed.T) *testbed.Machine{"shadow": testbed.Debian, "busybox": testbed.OpenRC} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, boot)
			n.policy = "prune: true"
			accounts := func(name string) []document {
				return []document{
					declare("User["+name+"]", ""), declare("User["+name+"d]", "system: true"), declare("Group["+name+"s]", ""),
					declare("Exec["+name+"]", strings.ReplaceAll("command: 'touch /srv/N /srv/Nd; chown N:Ns /srv/N; chown Nd:Nd /srv/Nd', creates: /srv/N", "N", name)),
				}
			}
			const owners = "stat -c %U:%G /home/ann /srv/ann /srv/annd | xargs"
			n.apply(accounts("ann")...).succeeded()
			n.apply(accounts("bob")...).succeeded()
			n.sh(`same "$(` + owners + `)" 'UNKNOWN:UNKNOWN UNKNOWN:UNKNOWN UNKNOWN:UNKNOWN'`)
			n.apply(accounts("ann")...).succeeded()
			n.sh(`same "$(` + owners + `)" 'ann:ann ann:anns annd:annd'`)
		})
	}
}
