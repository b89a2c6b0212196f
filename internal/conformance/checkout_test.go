//go:build system

package conformance_test

import (
	"strings"
	"testing"

	"kedge/internal/testbed"
)

// twoCommits makes a repository whose commits have one file in common and one of their own, and returns
// their ids as the YAML map {first: ID, second: ID}.
func (n *node) twoCommits(dir string) string {
	n.t.Helper()
	return n.sh(`git init -q ` + dir + `; cd ` + dir + `; mkdir bin
		for name in first second; do
			rm -rf lib-*; mkdir lib-$name; echo part >lib-$name/part
			printf '#!/bin/sh\necho %s\n' $name >bin/tool; chmod +x bin/tool
			git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm $name
		done
		echo "{first: '$(git rev-parse HEAD~)', second: '$(git rev-parse HEAD)'}"`)
}

func TestCheckoutConforms(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	n.values = n.twoCommits("/home/git/app")
	n.sh(`apt-get -qy install openssh-server >/dev/null; systemctl start ssh
		useradd -d /home/git -p '*' git; mkdir /home/git/.ssh /srv/app; echo data >/srv/app/data
		ssh-keygen -q -t ed25519 -N '' -f /tmp/key; mv /tmp/key.pub /home/git/.ssh/authorized_keys; chown -R git /home/git`)
	key := n.Run("cat /tmp/key; rm /tmp/key")
	n.secret("deploy-key", key)
	checkout := func(commit, more string) document {
		return declare("Checkout[app]", `path: /srv/app, url: 'git@127.0.0.1:app', sshKeyRef: deploy-key, owner: daemon, commit: '{{ values.`+commit+` }}', `+more)
	}
	n.apply(checkout("first", "")).has("Checkout[app]", "update failed", "Host key verification failed")

	c, known := suiteCase{provider: "git"}, "knownHosts: '127.0.0.1 "+n.Run("cat /etc/ssh/ssh_host_ed25519_key.pub")+"'"
	// git itself says that the tree is the commit's, and the one other file.
	holds := func(commit string) string {
		return `export GIT_INDEX_FILE=/tmp/index; judge() { git -c safe.directory='*' --git-dir /home/git/app/.git -C /srv/app --work-tree . "$@"; }
			judge read-tree ` + commit + `; judge diff --exit-code; same "$(judge ls-files --others)" data
			same "$(stat -c %U:%a /srv/app/bin/tool /srv/app/data | xargs)" 'daemon:755 root:644'`
	}
	n.declare(checkout("first", known))
	c.converge(n, "at first", "Checkout[app]", holds("HEAD~"))
	n.declare(checkout("second", known))
	c.converge(n, "for the next commit", "Checkout[app]", holds("HEAD"))
	n.Run(`! grep -rlF --exclude-dir=fleet -e "$1" -e 127.0.0.1:app /var/lib/kedge /tmp /srv`, strings.Split(key, "\n")[4])

	n.sh(`systemctl stop ssh`)
	for _, drift := range []string{"echo >>bin/tool; rm -r lib-second", "chown root bin/tool; chmod 777 bin/tool"} {
		n.sh("cd /srv/app; " + drift)
		c.converge(n, "after "+drift, "Checkout[app]", holds("HEAD"))
	}
	n.declare(declare("Checkout[app]", "path: /srv/app, state: absent"))
	c.converge(n, "when absent", "Checkout[app]", `same "$(ls -A /srv/app)" data`)
}
