//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestPathsFitTheirPlace(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"parents in a home are the user's, and no others": func(n *node) {
			n.sh(`install -d -o daemon /srv/app`)
			n.apply(declare("User[ann]", ""), declare("File[a]", "path: /home/ann/.config/tool/a, owner: ann, content: x"),
				declare("File[b]", "path: /home/ann/.config/tool/deep/b, owner: ann, content: x"),
				declare("File[c]", "path: /srv/app/etc/c, content: x")).succeeded()
			n.sh(`cd /home/ann/.config; runuser -u ann -- touch own tool/own tool/deep/own; not runuser -u daemon -- touch /srv/app/etc/own`)
		},
		"a default ACL applies unless a mode is declared or the file is secret": func(n *node) {
			n.sh(`apt-get -qy install acl; mkdir /srv/logs; cd /srv/logs; setfacl -d -m u:www-data:rwx,o::- .; touch file; mkdir dir`)
			n.apply(declare("File[f]", "path: /srv/logs/parent/f, content: x"), declare("Directory[d]", "path: /srv/logs/d"),
				declare("Line[l]", "path: /srv/logs/l, line: x"), declare("File[mode]", "path: /srv/logs/mode, content: x, mode: 640"),
				declare("File[secret]", "path: /srv/logs/secret, content: x, sensitive: true")).succeeded()
			n.sh(`cd /srv/logs; like() { same "$(getfacl -c $1)" "$(getfacl -c $2)"; }; like parent/f file; like l file; like d dir; like parent dir
				not runuser -u www-data -- test -w mode; not runuser -u www-data -- cat secret`)
		},
		"a default ACL lets nobody into a new secret file": func(n *node) {
			n.secret("key", "hunter2-acl")
			n.sh(`apt-get -qy install acl; mkdir /srv/keys; setfacl -d -m u:www-data:r /srv/keys`)
			declared := func(later string) []document {
				const shared = "group: daemon, mode: 640, path: /srv/keys/"
				return []document{
					declare("File[whole]", shared+"whole, secretRef: key"), declare("File[later]", later+"later, secretRef: key"),
					declare("File[part]", shared+"part"), declare("Line[part]", `path: /srv/keys/part, line: "{{ secrets.key }}"`),
				}
			}
			n.apply(declared("path: /srv/keys/")...).succeeded()
			n.apply(declared("group: daemon, mode: 640, path: /srv/keys/")...).succeeded()
			n.sh(`for f in whole later part; do runuser -u daemon -- grep hunter2 /srv/keys/$f; not runuser -u www-data -- cat /srv/keys/$f; done`)
		},
		"a validator sees the file's name and its neighbours": func(n *node) {
			unit := func(program string) document {
				return declare("File[u]", `path: /etc/systemd/system/t@.service, content: "[Service]\nExecStart=`+program+`\n", validate: [systemd-analyze, verify, "%s"]`)
			}
			n.sh(`mkdir -p /etc/tool/conf.d; touch /etc/tool/above /etc/tool/conf.d/beside`)
			n.apply(unit("/bin/true"), declare("File[j]", `path: /etc/tool/conf.d/a.json, content: new,
  validate: [runuser, -u, daemon, --, sh, -ec, 'cd "${0%/*}"; grep new a.json; cat beside ../above; ! test -e /etc/tool/conf.d/a.json', "%s"]`)).succeeded()
			n.apply(unit("/bin/missing")).has("File[u]", "update failed", "/bin/missing")
			n.sh(`same "$(find /etc -name '.kedge*')" ''`)
		},
		"a purge goes around a mount below a stray directory": func(n *node) {
			n.sh(`mkdir -p /srv/site/stray/mnt; cd /srv/site/stray; touch junk; mount -t tmpfs tmpfs mnt; touch mnt/data`)
			n.apply(declare("Directory[site]", "path: /srv/site, purge: true")).succeeded()
			n.apply().isSilent()
			n.sh(`same "$(find /srv/site -type f)" /srv/site/stray/mnt/data`)
		},
		"a Line edits a file that is a mount point": func(n *node) {
			n.sh(`echo a >/srv/source; touch /srv/bound; mount --bind /srv/source /srv/bound`)
			n.apply(declare("Line[b]", "path: /srv/bound, line: b")).succeeded()
			n.sh(`same "$(xargs </srv/source)" 'a b'`)
		},
	})
}
