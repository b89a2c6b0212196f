//go:build system

package conformance_test

import (
	"maps"
	"testing"

	"kedge/internal/testbed"
)

var accountScenarios = map[string]func(*node){
	"groups are exact, additive or left alone": func(n *node) {
		for _, step := range [][2]string{
			{"groups: [video, adm]", "gina adm video"},
			{"memberOf: [audio]", "gina adm audio video"},
			{"shell: /bin/bash", "gina adm audio video"},
			{"groups: [gina, adm], memberOf: [audio]", "gina adm audio"},
			{"groups: []", "gina"},
		} {
			n.apply(declare("User[gina]", step[0])).succeeded()
			n.sh(`same "$(id -Gn gina)" '` + step[1] + `'`)
		}
	},
	"an old primary group is left for good": func(n *node) {
		n.apply(declare("User[pat]", "primaryGroup: sudo")).succeeded()
		n.apply(declare("User[pat]", "primaryGroup: users")).succeeded()
		n.sh(`same "$(id -Gn pat)" users`)
	},
	"a primary group that becomes a supplementary one takes one pass": func(n *node) {
		n.apply(declare("User[fred]", "primaryGroup: sudo")).succeeded()
		n.apply(declare("User[fred]", "primaryGroup: users, groups: [sudo]")).succeeded()
		n.sh(`same "$(id -Gn fred)" 'users sudo'`)
	},
	"a missing group leaves no half account": func(n *node) {
		n.apply(declare("User[hal]", "groups: [sodu]")).has("User[hal]", "none failed", "sodu")
		n.sh(`not getent passwd hal`)
	},
	"a group of the same name is used, and outlives the user": func(n *node) {
		group := declare("Group[twin]", "gid: 4300")
		n.apply(group, declare("User[twin]", "")).succeeded()
		n.sh(`same "$(id -g twin)" 4300`)
		n.apply(group, declare("User[twin]", "state: absent")).succeeded()
		n.apply().isSilent()
	},
	"a group that others use outlives the user of its name": func(n *node) {
		n.apply(declare("User[ann]", ""), declare("User[di]", "memberOf: [adm]"), declare("Group[odd]", ""), declare("User[odd]", "primaryGroup: users")).succeeded()
		n.apply(declare("User[ben]", "memberOf: [ann, adm]"), declare("User[ed]", "primaryGroup: di")).succeeded()
		n.apply(declare("User[ann]", "state: absent"), declare("User[di]", "state: absent"), declare("User[odd]", "state: absent")).succeeded()
		n.sh(`for user in ann di odd; do not getent passwd $user; getent group $user; done; getent group adm | not grep -w di
			same "$(id -Gn ben | xargs -n1 | sort | xargs), $(id -Gn ed)" 'adm ann ben, di'`)
	},
	"a system user has its own group, and no shell, password or home": func(n *node) {
		n.apply(declare("User[exporter]", "system: true")).succeeded()
		n.sh(`test "$(id -u exporter)" -lt 1000; same "$(id -Gn exporter)" exporter; not test -e /home/exporter
			getent passwd exporter | grep nologin; same "$(getent shadow exporter | cut -d: -f2)" '*'`)
	},
	"ids are reported, never changed": func(n *node) {
		n.apply(declare("User[ida]", "uid: 4400"), declare("Group[ids]", "gid: 4410")).succeeded()
		n.apply(declare("User[ida]", "uid: 4401, shell: /bin/dash"), declare("Group[ids]", "gid: 4411")).
			has("User[ida]", "update drifted", "4400", "4401").has("Group[ids]", "none drifted", "4410")
		n.sh(`same "$(getent passwd ida | cut -d: -f3,7) $(getent group ids | cut -d: -f3)" '4400:/bin/dash 4410'`)
	},
	"a uid may be high, or the gid of another group": func(n *node) {
		n.apply(declare("Group[dev]", "gid: 3000"), declare("User[carl]", "uid: 3000"), declare("User[john.doe]", "uid: 300000")).succeeded()
		n.sh(`same "$(id -u carl) $(id -Gn carl) $(id -u john.doe) $(id -g john.doe)" '3000 carl 300000 300000'
			test -d /home/john.doe; same "$(find /home/john.doe ! -user john.doe -o ! -group john.doe)" ''`)
		n.apply().isSilent()
	},
	"a home is never moved, and an existing one never taken over": func(n *node) {
		n.sh(`mkdir /srv/shared`)
		n.apply(declare("User[hope]", "home: /srv/shared")).succeeded()
		n.apply(declare("User[hope]", "home: /srv/new/hope")).succeeded()
		n.sh(`same "$(stat -c %U:%a /srv/shared /srv/new/hope | xargs)" 'root:755 hope:700'`)
	},
	"a lock stops keys too, and can be undone": func(n *node) {
		n.secret("lou", hash)
		n.apply(declare("User[lou]", "system: true, passwordRef: lou, locked: true")).succeeded()
		n.sh(`same "$(getent shadow lou | cut -d: -f2,8)" '!` + hash + `:1'`)
		n.apply(declare("User[lou]", "passwordRef: lou")).isSilent()
		n.apply(declare("User[lou]", "locked: false")).succeeded()
		n.sh(`same "$(getent shadow lou | cut -d: -f2,8)" '` + hash + `:'`)
	},
	"a password that is no hash is refused": func(n *node) {
		n.secret("plain", "correct horse\nroot:")
		n.apply(declare("User[pia]", "passwordRef: plain")).has("User[pia]", "none failed", "password hash")
	},
	"links in a home lead nowhere": func(n *node) {
		keys := "authorizedKeys: [" + key + "]"
		n.apply(declare("User[mal]", keys)).succeeded()
		n.sh(`mkdir -p /srv/vault; echo precious >/srv/vault/authorized_keys`)
		for _, link := range []string{"ln -sf", "ln -f"} {
			n.sh(`cd /home/mal/.ssh; ` + link + ` /srv/vault/authorized_keys .; chown -h mal .`)
			n.apply().has("User[mal]", "update converged")
		}
		n.sh(`cd /home/mal; grep laptop .ssh/authorized_keys; rm -r .ssh; ln -s /srv/vault .ssh; chown -h mal .ssh`)
		n.apply(declare("User[mal]", keys+", locked: true")).has("User[mal]", "update failed", "unsafe link")
		n.sh(`same "$(stat -c %U /srv/vault /srv/vault/* | xargs) $(cat /srv/vault/*)" 'root root precious'
			same "$(getent shadow mal | cut -d: -f8)" 1`)
	},
}

func TestBusyBoxAccounts(t *testing.T) { scenarios(t, testbed.OpenRC, accountScenarios) }

func TestShadowAccounts(t *testing.T) {
	all := maps.Clone(accountScenarios)
	all["a hash is in no argument"] = func(n *node) {
		n.secret("argo", hash)
		n.Write("/tmp/spy", "#!/bin/sh\necho \"$0 $* $(env)\" >>/tmp/calls\nexec \"/usr/sbin/${0##*/}\" \"$@\"\n")
		n.sh(`for tool in useradd usermod chpasswd; do ln -s /tmp/spy /usr/local/sbin/$tool; done`)
		n.apply(declare("User[argo]", "system: true, passwordRef: argo, locked: true")).succeeded()
		n.sh(`rm /usr/local/sbin/*; grep chpasswd /tmp/calls; not grep -F '` + hash + `' /tmp/calls`)
	}
	// systemd's user database stands in for LDAP: both reach Kedge through the name service switch.
	all["a directory's accounts are used, never shadowed"] = func(n *node) {
		n.Write("/etc/userdb/remote.user", `{"userName": "remote", "uid": 7000, "gid": 7000}`)
		n.Write("/etc/userdb/remotes.group", `{"groupName": "remotes", "gid": 7001}`)
		n.sh(`apt-get -qy install libnss-systemd; ln -s remotes.group /etc/userdb/7001.group; getent passwd remote`)
		n.apply(declare("User[remote]", ""), declare("Group[remotes]", "")).
			has("User[remote]", "none failed", "directory service").has("Group[remotes]", "none failed", "directory service")
		n.apply(declare("User[local]", "primaryGroup: remotes")).succeeded()
		n.sh(`same "$(id -g local)" 7001`)
		n.Write("/etc/userdb/domain users.group", `{"groupName": "domain users", "gid": 7002}`)
		n.apply(declare("File[theirs]", "path: /srv/theirs, owner: remote, group: domain users")).succeeded()
		n.sh(`same "$(stat -c %u:%g /srv/theirs)" 7000:7002`)
	}
	scenarios(t, testbed.Debian, all)
}
