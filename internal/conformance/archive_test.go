//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestAnUpgradeThatFillsTheDiskLeavesTheOldVersion(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	version := func(members string) document {
		sum := n.sh(`cd "$(mktemp -d)"; ` + members + `; tar -czf /tmp/app.tgz .; sha256sum /tmp/app.tgz | cut -c1-64`)
		return declare("Archive[app]", "path: /srv/app, url: 'file:///tmp/app.tgz', sha256: '"+sum+"'")
	}
	n.sh(`mount -t tmpfs -o size=256k,mode=755 tmpfs /srv`)
	n.apply(version(`echo 1 >lib.1; ln -s lib.1 lib`)).succeeded()
	n.apply(version(`mkdir new; head -c 1M /dev/zero >new/lib.2; ln -s new/lib.2 lib`)).has("Archive[app]", "update failed", "no space left")
	n.sh(`cd /srv/app; same "$(ls -A | xargs) $(cat lib)" 'lib lib.1 1'; mount -o remount,size=4m /srv`)
	n.apply().succeeded()
	n.sh(`cd /srv/app; same "$(ls -A | xargs) $(wc -c <lib)" 'lib new 1048576'`)
}

func TestAnArchiveOwnsOnlyWhatItBrought(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	sum := n.sh(`mkdir -p /tmp/app; cd /tmp/app; mkdir -p bin man/man1 app/private; echo x | tee bin/tool man/man1/tool.1 app/private/key >app/config
		chmod 4755 bin/tool; chmod 700 app/private; chmod 640 app/config; tar -czf /tmp/app.tgz .; sha256sum /tmp/app.tgz | cut -c1-64`)
	const found = `find /usr/local -printf '%p %m %u:%g %l\n' | sort`
	before := n.sh(found)
	n.apply(declare("Archive[app]", "path: /usr/local, url: 'file:///tmp/app.tgz', sha256: '"+sum+"', owner: daemon, group: games")).succeeded()
	n.sh(`cd /usr/local; test -L man; same "$(stat -c '%U %a' bin/tool share/man/man1/tool.1 | xargs)" 'daemon 755 daemon 644'
		for dir in . bin share/man; do not runuser -u daemon -- touch $dir/planted; done
		runuser -u daemon -- cat app/private/key; runuser -u games -- cat app/config
		not runuser -u games -- cat app/private/key; not runuser -u nobody -- cat app/config`)
	n.apply().isSilent()
	n.apply(declare("Archive[app]", "path: /usr/local, state: absent")).succeeded()
	if after := n.sh(found); after != before {
		t.Errorf("absent leaves:\n%s\nwant:\n%s", after, before)
	}
}
