//go:build system

package conformance_test

import (
	"fmt"
	"path"
	"testing"

	"kedge/internal/testbed"
)

func TestOrderThatOnlyTheMachineShows(t *testing.T) {
	unit := func(name, settings string) document {
		return declare("File["+name+"]", "path: /etc/systemd/system/"+name+`.service, content: "[Service]\nType=exec\n`+settings+`\nExecStart=sleep infinity\n"`)
	}
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a user joins the group of a package": func(n *node) {
			n.AddDebs(testbed.Package{Name: "cache", PostInstall: "groupadd --system cache; getent passwd cached || useradd --system cached"})
			n.declare(declare("Package[cache]", ""), declare("User[ann]", "primaryGroup: cache"), declare("User[cached]", "uid: 321, memberOf: [cache]"),
				declare("File[notes]", "path: /srv/notes, owner: ann"))
			n.plan().has("User[ann]", "create drifted")
			n.apply().succeeded()
			n.sh(`same "$(id -gn ann) $(id -u cached) $(id -Gn cached) $(stat -c %U /srv/notes)" 'cache 321 cached cache ann'`)
			n.apply().isSilent()
		},
		"a declared number goes to no sibling": func(n *node) {
			next := n.sh(`cut -d: -f3 /etc/passwd /etc/group | awk '$1 < 60000 && $1 > top { top = $1 } END { printf "%d", (top < 1000 ? 1000 : top + 1) }'`)
			n.apply(declare("Group[admins]", ""), declare("Group[zed]", "gid: "+next)).succeeded()
			n.sh(`test "$(getent group admins | cut -d: -f3)" -ge 2000`)
			n.apply(declare("User[abel]", "system: true"), declare("User[zoe]", "uid: 989"), declare("User[adam]", "system: true"),
				declare("User[zach]", "uid: 988"), declare("User[alan]", "system: true"), declare("User[zora]", "uid: 987")).succeeded()
			n.sh(`same "$(id -u zoe zach zora | xargs)" '989 988 987'`)
		},
		"a service retires with its user and its mount, and hands on the uid": func(n *node) {
			const mount = "path: /mnt/held, device: tmpfs, fstype: tmpfs"
			n.apply(declare("User[old]", "uid: 456, system: true"), declare("Mount[held]", mount), unit("old", `User=old\nWorkingDirectory=/mnt/held`),
				declare("Service[old]", "state: running")).succeeded()
			n.apply(declare("User[old]", "state: absent"), declare("Mount[held]", "path: /mnt/held, state: absent"), declare("Service[old]", "state: stopped"),
				declare("User[heir]", "uid: 456, system: true"), declare("Directory[heir]", "path: /srv/heir, owner: heir")).succeeded()
			n.sh(`not getent passwd old; not findmnt /mnt/held; same "$(stat -c %U:%u /srv/heir)" heir:456`)
			n.apply().isSilent()
		},
		"a uid is handed on within one step": func(n *node) {
			n.apply(declare("User[zeno]", "uid: 4567")).succeeded()
			n.apply(declare("User[abby]", "uid: 4567"), declare("User[zeno]", "state: absent")).succeeded()
			n.sh(`same "$(id -un 4567)" abby`)
		},
	})
}

func TestOrdinaryThingsThatCouldBeMisjudged(t *testing.T) {
	validated := func(name, text string) document {
		return declare("File["+path.Base(name)+"]", fmt.Sprintf("path: /etc/systemd/system/%s, validate: systemd-unit, content: %q", name, text))
	}
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a drop-in for many units is validated": func(n *node) {
			n.apply(validated("service.d/all.conf", "[Service]\nEnvironment=A=1\n"), validated("user-.slice.d/users.conf", "[Slice]\nTasksMax=999\n")).succeeded()
			n.sh(`systemctl daemon-reload; same "$(systemctl show -P TasksMax user-7.slice)" 999`)
			n.apply(validated("user-.slice.d/users.conf", "[Slice]\nTaskMax=999\n")).has("File[users.conf]", "update failed", "TaskMax")
		},
		"a unit is validated after the command that makes its program": func(n *node) {
			n.apply(validated("built.service", "[Service]\nExecStart=/opt/built infinity\n"),
				declare("Exec[build]", "command: cp /bin/sleep /opt/built, creates: /opt/built")).succeeded()
			n.sh("systemctl start built")
		},
		"a person does not get a system group by name": func(n *node) {
			n.apply(declare("User[shadow]", "")).has("User[shadow]", "none failed", "primaryGroup")
			n.sh("not getent passwd shadow")
		},
		"keys in the second file are drift": func(n *node) {
			withSSH(n)
			n.sh(loginFunction + `useradd -m -p '*' old; install -D -o old /tmp/key.pub /home/old/.ssh/authorized_keys2; login old`)
			n.apply(declare("User[old]", "authorizedKeys: []")).has("User[old]", "none drifted", "authorized_keys2")
		},
	})
}
