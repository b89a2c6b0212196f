//go:build system

package conformance_test

import (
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
