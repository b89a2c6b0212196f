//go:build system

package conformance_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/testbed"
)

// pruneAll is the Fleet's policy in the tests that prune.
const pruneAll = "prune: true\nmaxPrune: 100%"

// furniture is what a machine has before Kedge comes: one of each thing for a manifest to take over.
// A service shows in /run/loaded which configuration it was started with.
const furniture = `
apt-get -qy install attr acl vendor vendor-held >/dev/null
apt-mark hold vendor-held
(cd /opt/extra && apt-ftparchive packages . >Packages)
mkdir -p /srv/own/tree/sub /srv/own/dist/bin /srv/own/app/bin /srv/own/mnt /run/loaded; chmod 1777 /run/loaded
cd /srv/own
for file in app.conf plain tree/index.html tree/sub/mine dist/bin/tool dist/mine app/bin/tool app/mine; do echo "own $file" >$file; done
printf 'port = 1\n# mine\nlevel = info\nport = 2\n' >lines.conf
printf 'name = old\n# BEGIN kedge own\nfound\n# END kedge own\nmine\n' >blocks.conf
printf '[main]\nlevel = info ; mine\nport=1\n' >keys.ini
printf '{\n\t"log": {},\n\t"port": 1.0\n}\n' >keys.json
ln -s plain link; echo own >/opt/knob
chown -h daemon:adm app.conf tree link; chmod 640 app.conf; chmod 751 tree
setfattr -n trusted.origin -v own app.conf tree/index.html lines.conf
setfacl -m u:games:r app.conf; setfacl -m d:u:games:r tree/sub

groupadd -g 4310 ops; groupadd -g 4311 interns
useradd -u 4300 -m -s /bin/sh -c Olga -G interns -p '$5$own$hash' olga; chage -d 19000 olga
install -d -o olga -g olga -m 700 /home/olga/.ssh
echo 'ssh-ed25519 AAAA olga@own' | install -o olga -g olga -m 600 /dev/stdin /home/olga/.ssh/authorized_keys

echo 'tmpfs /srv/own/mnt tmpfs size=2m 0 0' >>/etc/fstab; mount /srv/own/mnt
sysctl -qw net.ipv4.tcp_fin_timeout=41
printf 'Types: deb\nURIs: file:///opt/extra\nSuites: ./\nTrusted: yes\nEnabled: no\n' >/etc/apt/sources.list.d/parked.sources

for name in busy idle; do
	unit $name "ExecStart=/bin/sh -c 'cat /srv/own/app.conf >/run/loaded/$name; exec sleep infinity'" "ExecStopPost=rm -f /run/loaded/$name"
done
systemctl daemon-reload; systemctl enable --now busy
until test -s /run/loaded/busy; do sleep 0.02; done`

// furnished boots a machine with the furniture, and with all that a drawn manifest may name.
func furnished(t *testing.T) *node {
	t.Helper()
	n := newNode(t, testbed.Debian)
	n.policy = pruneAll
	withFiles := func(name string) pkg {
		return pkg{Name: name, Files: map[string]string{"/etc/" + name + ".conf": "packaged\n", "/usr/share/" + name + "/data": name}}
	}
	n.AddDebs(withFiles("tool"), withFiles("vendor"), withFiles("vendor-held"))
	n.BuildDebs("/opt/extra", withFiles("extra"))
	n.Copy(fleetDir, fstest.MapFS{
		"tree-1/index.html": {Data: []byte("one\n")}, "tree-1/sub/a": {Data: []byte("a\n")}, "tree-1/old/b": {Data: []byte("b\n")},
		"tree-2/index.html": {Data: []byte("two\n")}, "tree-2/sub/c": {Data: []byte("c\n"), Mode: 0o755},
	})
	for version := range 2 {
		n.Write(fmt.Sprintf("/opt/dist-%d.tar", version), string(tarball(version)))
	}
	n.Run(`umask 077; mkdir -p /etc/kedge/secrets; printf %s "$1" >/etc/kedge/secrets/password`, hash)
	n.sh(unitFunction + furniture)
	n.values = "{commits: " + n.twoCommits("/opt/app") + "}"
	return n
}

// tarball has one member that every version has, and one of its own.
func tarball(version int) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	tree := fstest.MapFS{
		"bin/tool":                          {Data: fmt.Appendln(nil, "version", version), Mode: 0o755},
		fmt.Sprintf("lib-%d/part", version): {Data: []byte("part\n"), Mode: 0o644},
	}
	if writer.AddFS(tree) != nil || writer.Close() != nil {
		panic("cannot write a tarball to memory")
	}
	return packed.Bytes()
}

func archiveOf(version int) string {
	return fmt.Sprintf(`url: "file:///opt/dist-%d.tar", sha256: "%x"`, version, sha256.Sum256(tarball(version)))
}

// realState prints a machine as the system's own tools see it. Logs, caches such as apt's index, and the tools'
// databases and backups are left out of the disk, and the tools are asked in their place.
// The order of accounts means nothing, and
// a range of subordinate ids goes by that order. With $1 set, the order of lines in shared files is left out
// too, as are the homes, the dates of passwords and what a Script has set.
const realState = `
set +e
loose=$1
disk() {
	find / \( -path /proc -o -path /sys -o -path /dev -o -path /run -o -path /tmp -o -path /opt -o -path /var/log -o -path /var/cache \
		-o -path /var/lib/kedge -o -path /var/lib/dpkg -o -path /var/lib/apt -o -path /var/lib/systemd -o -path /var/tmp \
		-o -path '/etc/*-' -o -path /etc/.pwd.lock -o -path "${loose:+/home/ada}" \) -prune -o "$@"
}
disk -printf '%p %y %m %U:%G %l\n' | sort
getfattr --absolute-names -hRd -m - /srv /home/olga | paste -sd' ' | sed 's/# file: /\n/g' | sed 's/ *$//' | sort
shared='/etc/fstab /etc/sysctl.d/zz-kedge.conf /srv/own/lines.conf /srv/own/blocks.conf /srv/own/keys.ini /srv/new/keys.yaml'
disk -type f \( -path '/srv/*' -o -path '/home/*' -o -path '/etc/*' -o -path '/usr/share/*/data' \) ! -regex '/etc/\(passwd\|g?shadow\|group\|sub[ug]id\)' -print |
	grep -vxF "$(printf '%s\n' $shared)" | sort | xargs md5sum
grep -Hs '' $shared | if [ "$loose" ]; then sort; else cat; fi
grep -rHs '' /run/loaded /home/ada/.ssh/authorized_keys | sort
[ "$loose" ] || cat /opt/knob

getent passwd | sort
getent shadow | if [ "$loose" ]; then cut -d: -f3 --complement; else cat; fi | sort
for database in group gshadow; do
	getent $database | while IFS=: read -r name password third members; do
		echo "$database $name $password $third" $(echo "$members" | tr , '\n' | sort)
	done | sort
done
cut -d: -f1 /etc/subuid /etc/subgid | sort
dpkg-query -W -f '${Package} ${Version} ${Status}\n'
echo automatic: $(apt-mark showauto)
apt-get update --print-uris
findmnt -rn -o TARGET,SOURCE,FSTYPE,OPTIONS | grep ^/srv | sort
sysctl net.ipv4.ip_default_ttl net.ipv4.tcp_fin_timeout
systemctl show --property=Id,LoadState,ActiveState,UnitFileState,NeedDaemonReload,DropInPaths,Environment busy idle made doomed
ps -eo user=,args= | grep 'sleep infinity$' | sort`

func (n *node) exactState() string { n.t.Helper(); return n.Run(realState, "") }

func (n *node) looseState() string { n.t.Helper(); return n.Run(realState, "loose") }

func wantSameState(t *testing.T, what, want, got string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n%s", what, udiff.Unified("want", "got", want+"\n", got+"\n"))
	}
}
