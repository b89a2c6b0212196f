//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

// withTestKey makes the key of loginFunction unless it is there, and puts it in the layer's value `keys`.
func withTestKey(n *node) {
	// sshd would bar the loopback after a few refused logins.
	n.sh(`mkdir -p /etc/ssh/sshd_config.d; echo 'PerSourcePenalties no' >/etc/ssh/sshd_config.d/test.conf
		test -e /tmp/key || { apt-get -qy install openssh-client; ssh-keygen -qN '' -t ed25519 -f /tmp/key; }`)
	n.values = "{keys: ['" + n.sh(`cat /tmp/key.pub`) + "']}"
}

const testKeys = `keys: "{{ values.keys }}"`

func TestLibraryAccess(t *testing.T) {
	conformModules(t, sshdCase(), adminsCase())
}

func TestAChangeOfAdminsCannotLockEverybodyOut(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Library)
	withTestKey(n)
	n.addModules("admins", "sshd")
	n.policy = pruneAll
	fleet := func(admins, group string) []document {
		return []document{use("Admins[ops]", admins), use("Sshd[main]", "settings: {AllowGroups: "+group+"}")}
	}
	const ann = "users: {ann: {" + testKeys + "}}"
	n.apply(fleet(ann, "admins")...).succeeded()
	for _, lockout := range []string{ann + ", group: ops", ann + ", former: [ann]", "users: {ann: {keys: []}}", "users: {}"} {
		n.declare(fleet(lockout, "admins")...)
		n.kedge("kedge apply --atomic").has("Admins[ops]/Exec[lockout-check]", "update failed", "nobody could log in")
		n.sh(loginFunction + `login ann`)
	}
	n.apply(fleet(ann+", group: ops", "ops")...).succeeded()
	n.sh(loginFunction + eventuallyFunction + `eventually login ann`)
	n.apply().isSilent()
}

func adminsCase() moduleCase {
	admins := func(users, more string) []document {
		return []document{use("Admins[ops]", "users: {"+users+"}"+more)}
	}
	const ann, bob, cyd = "ann: {" + testKeys + "}", "bob: {" + testKeys + ", sudo: false, shell: /bin/sh}", "c.yd: {" + testKeys + "}"
	return moduleCase{
		name: "admins", functions: loginFunction + eventuallyFunction,
		prepare: withTestKey, setup: `apt-get -qy --no-install-recommends install openssh-server`,
		present: admins(ann+", "+bob, ""),
		holds: `same "$(login ann sudo -n id -un)" root; same "$(login bob 'id -Gn; echo $SHELL' | xargs)" 'bob admins /bin/sh'
			not login bob sudo -n true; eventually sh -c '! pgrep -U ann,bob'`,
		drifts: map[string]string{
			"keys": `: >/home/ann/.ssh/authorized_keys`, "sudo": `echo 'bob ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers.d/admins-ops`,
		},
		changed:      admins(ann+", "+bob+", "+cyd, ", former: [ann, never]"),
		holdsChanged: `not login ann; login bob; login c.yd sudo -n true; not getent passwd never; test -d /home/ann`,
		more: func(n *node) {
			n.sh(loginFunction + eventuallyFunction + `usermod -aG sudo c.yd
				(login c.yd 'touch in; exec sleep 1000' || touch /tmp/logged-out) >/dev/null 2>&1 &
				eventually test -e /home/c.yd/in`)
			n.apply(admins(ann+", "+bob+", "+cyd, ", former: [c.yd]")...).succeeded()
			n.Await(`test -e /tmp/logged-out`)
			n.sh(loginFunction + `not login c.yd; same "$(id -Gn c.yd)" c.yd; sudo -lU c.yd | grep 'not allowed'; login ann sudo -n true`)

			n.apply(admins(ann+", bob: {"+testKeys+", shell: /bin/nosh}", "")...).has("Admins[ops]/Exec[shell-of-bob]", "update failed", "/bin/nosh")

			n.policy = "prune: false"
			n.apply(admins(bob, "")...).succeeded()
			n.sh(loginFunction + `not login ann sudo -n true`)
			n.policy = pruneAll
			n.apply(admins(ann+", "+bob, "")...).succeeded()
			n.Await(`! pgrep -U ann,bob`)
		},
		gone: `not login ann; not login bob; not getent passwd ann; not getent group admins`,
	}
}

func sshdCase() moduleCase {
	sshd := func(params string) []document { return []document{use("Sshd[main]", params)} }
	return moduleCase{
		name: "sshd",
		functions: eventuallyFunction + `
			try() { port=$1 user=$2; shift 2; ssh -nv -p $port -o BatchMode=yes -o StrictHostKeyChecking=no "$@" $user@127.0.0.1 true 2>&1; }
			listening() { [ -n "$(ssh-keyscan -t ed25519 -p $1 127.0.0.1)" ]; }
			ways() { try $1 nobody | sed -n 's/.*Permission denied (\(.*\)).*/\1/p'; }`,
		prepare: withTestKey,
		setup: `echo 'PasswordAuthentication yes' >/etc/ssh/sshd_config.d/50-cloud-init.conf
			useradd -m -p '*' deploy; for user in root deploy; do
				home=$(getent passwd $user | cut -d: -f6); install -d -o $user $home/.ssh; install -o $user -m 600 /tmp/key.pub $home/.ssh/authorized_keys
			done`,
		present: sshd(""),
		holds:   `systemctl is-active ssh; eventually listening 22; same "$(ways 22)" publickey; try 22 root -i /tmp/key; try 22 deploy -i /tmp/key`,
		drifts: map[string]string{
			"stopped":   `systemctl stop ssh`,
			"passwords": `sed -i 's/^PasswordAuthentication.*/PasswordAuthentication yes/' /etc/ssh/sshd_config.d/00-kedge.conf; systemctl restart ssh`,
		},
		changed: sshd(`settings: {Port: 2222, PermitRootLogin: no, AllowGroups: deploy root}`),
		holdsChanged: `sshd -T | grep -x 'port 2222'; eventually listening 2222; not listening 22
			not try 2222 root -i /tmp/key; try 2222 deploy -i /tmp/key`,
		more: func(n *node) {
			for _, settings := range []string{
				"AllowGroups: nosuch", "AllowUsers: root, PermitRootLogin: no", "DenyUsers: 'dep* root'", "PubkeyAuthentication: no",
				"PubkeyAuthentication: no, PasswordAuthentication: yes",
			} {
				n.apply(sshd("settings: {"+settings+"}")...).has("Sshd[main]/Setting[config]", "update failed", "nobody could log in")
			}
			n.apply(sshd("settings: {Prot: 22}")...).has("Sshd[main]/Setting[config]", "update failed", "Prot")
			n.sh(`systemd-run -q --unit squatter python3 -m http.server -b 0.0.0.0 2223`)
			n.Await(`ss -Hltn | grep -q :2223`)
			n.refuses("Sshd[main]/Setting[config]", "another program has port 2223", "systemctl stop squatter", sshd("settings: {Port: 2223}")...)
			n.sh(`ssh -n -p 2222 -i /tmp/key deploy@127.0.0.1 true`)
			n.apply(sshd("settings: {AllowGroups: nosuch}, lockoutCheck: false")...).succeeded()
		},
		gone: `not listening 22; not listening 2222; not test -e /etc/ssh/sshd_config.d/00-kedge.conf`,
	}
}
