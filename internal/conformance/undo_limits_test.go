//go:build system

package conformance_test

import (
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
			n.sh(`not test -e /home/busy/.ssh/authorized_keys; same "$(id -nG busy)" busy; same "$(getent shadow busy | cut -d: -f8)" 1
				systemctl stop at-work`)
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
