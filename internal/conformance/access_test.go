//go:build system

package conformance_test

import (
	"strings"
	"testing"

	"kedge/internal/testbed"
)

// loginFunction logs in as a user with the machine's test key, and runs a command.
const loginFunction = `login() { user=$1; shift; ssh -nq -i /tmp/key -o BatchMode=yes -o StrictHostKeyChecking=no "$user@127.0.0.1" "${@:-true}"; }
`

// withSSH starts sshd unless it runs, and returns the field that admits the test key.
func withSSH(n *node) string {
	// sshd would bar the loopback after a few refused logins.
	n.sh(`test -e /tmp/key || { apt-get -qy install openssh-server sudo; echo 'PerSourcePenalties no' >/etc/ssh/sshd_config.d/test.conf
		systemctl restart ssh; ssh-keygen -qN '' -t ed25519 -f /tmp/key; }`)
	return "authorizedKeys: ['" + strings.TrimSpace(n.sh(`cat /tmp/key.pub`)) + "']"
}

func TestSSHAndSudoAgree(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a .ssh that sshd cannot use is repaired": func(n *node) {
			keys := withSSH(n)
			n.apply(declare("User[ann]", keys)).succeeded()
			for _, spoil := range []string{"chown root", "chown 4242", "chmod 600", "chmod 777"} {
				n.sh(loginFunction + spoil + ` /home/ann/.ssh; not login ann`)
				n.apply().has("User[ann]", "update converged")
				n.sh(loginFunction + `login ann`)
			}
		},
		"a home fails exactly when sshd refuses it": func(n *node) {
			keys := withSSH(n)
			n.apply(declare("User[bob]", "home: /srv/people/bob, "+keys)).succeeded()
			for change, refusal := range map[string]string{
				"chmod 770 bob": "", "chown root bob; chmod 755 bob": "", "chgrp www-data bob; chmod 770 bob": "others can write",
				"chown 4242 bob; chmod 755 bob": "uid 4242", "chown root:root bob": "closed", "chmod 750 .": "closed",
			} {
				n.sh(`cd /srv/people; chmod 755 .; chown bob: bob; chmod 700 bob; ` + change)
				if refusal == "" {
					n.apply().isSilent()
					n.sh(loginFunction + `login bob`)
				} else {
					n.apply().has("User[bob]", "none failed", "sshd would refuse", refusal)
					n.sh(loginFunction + `not login bob`)
				}
			}
		},
		"a Directory may hand a home over": func(n *node) {
			n.sh(`install -d -o 4242 -m 700 /home/cyd /home/cyd/.ssh`)
			n.apply(declare("User[cyd]", withSSH(n)), declare("Directory[home]", "path: /home/cyd, owner: cyd")).succeeded()
			n.sh(loginFunction + `login cyd`)
		},
		"a removed user who has a process has no access": func(n *node) {
			keys := withSSH(n)
			for _, name := range []string{"dan", "dee"} {
				n.apply(declare("User["+name+"]", keys)).succeeded()
				n.sh(loginFunction + `u=` + name + `; echo "$u ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/$u; login $u
					setpriv --reuid=$u --regid=$u --clear-groups sudo -n true
					systemd-run --unit=$u --uid=$u --service-type=exec sleep 1000`)
				n.declare(declare("User["+name+"]", "state: absent"))
				if name == "dan" {
					n.apply().has("User[dan]", "remove failed", "locked")
				} else {
					n.kedge("kedge apply --atomic").has("User[dee]", "skip skipped", "locked")
				}
				n.sh(loginFunction + `u=` + name + `; not login $u; not setpriv --reuid=$u --regid=$u --clear-groups sudo -n true
					systemctl stop $u; loginctl terminate-user $u || true; while pgrep -u $u; do sleep 0.05; done`)
				n.apply().has("User["+name+"]", "remove converged")
			}
		},
		"a lock creates nobody": func(n *node) {
			n.apply(declare("User[gone]", "locked: true, authorizedKeys: [], groups: []")).isSilent()
			n.sh(`not getent passwd gone`)
		},
		"a locked root still serves sudo and keys": func(n *node) {
			keys := withSSH(n)
			n.sh(`usermod -p '` + hash + `' -e 1 root; useradd eli; echo 'eli ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/eli`)
			n.apply(declare("User[root]", "locked: true, "+keys)).succeeded()
			n.sh(loginFunction + `same "$(passwd -S root | cut -d' ' -f2)" L; login root; runuser -u eli -- sudo -n true; su root -c true`)
		},
		"a global setting goes before Match, and leaves overrides alone": func(n *node) {
			withSSH(n)
			n.Write("/etc/ssh/other", "X11Forwarding yes\nMatch User ann\n  X11Forwarding yes\n  MaxSessions 2\n")
			n.apply(declare("Line[x11]", `path: /etc/ssh/other, match: '^\s*X11Forwarding', line: X11Forwarding no`),
				declare("Line[sessions]", `path: /etc/ssh/other, match: 'MaxSessions', line: MaxSessions 5`),
				declare("Line[bob]", `path: /etc/ssh/other, section: Match User bob, match: MaxSessions, line: MaxSessions 7`)).succeeded()
			n.apply().isSilent()
			n.sh(`sees() { sshd -T -f /etc/ssh/other -C user=$1 | grep -E '^(x11forwarding|maxsessions) ' | sort | cut -d' ' -f2 | xargs; }
				same "$(sees ann), $(sees bob), $(sees cyd)" '2 yes, 7 no, 5 no'`)
		},
	})
}
