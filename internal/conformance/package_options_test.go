//go:build system

package conformance_test

import (
	"slices"
	"testing"

	"kedge/internal/testbed"
)

// asking is a package that writes its answers to /srv/NAME, and counts its configurations there. As real ones
// do, it erases its password, and takes its site from a file if there is one.
func asking(name string) pkg {
	return pkg{
		Name: name,
		Files: map[string]string{"/DEBIAN/templates": "Template: " + name + "/site\nType: string\nDefault: none\nDescription: site\n\n" +
			"Template: " + name + "/tls\nType: boolean\nDefault: false\nDescription: tls\n\n" +
			"Template: " + name + "/password\nType: password\nDescription: password\n"},
		PostInstall: `. /usr/share/debconf/confmodule
			name=` + name + `; mkdir -p /srv/$name; cd /srv/$name; echo >>runs
			[ ! -e fixed ] || db_set $name/site "$(cat fixed)"
			db_get $name/site; [ "$RET" != broken ]; echo "$RET" >site
			db_get $name/tls; echo "$RET" >tls
			db_get $name/password; [ -z "$RET" ] || (umask 077; echo "$RET" >password); db_set $name/password ''`,
	}
}

func TestDebconfConforms(t *testing.T) {
	conform(t, suiteCase{
		name: "apt", machine: testbed.Debian, provider: "apt",
		prepare: func(_ *testing.T, m *testbed.Machine) { m.AddDebs(asking("asks")) },
		secrets: map[string]string{"db": "s3cr3t $word"},
		present: []document{declare("Package[asks]", `debconf: {asks/site: "a  b#c", asks/tls: true}, debconfPasswords: {asks/password: "{{ secrets.db }}"}`)},
		holds: `dpkg --status asks; same "$(cat /srv/asks/site /srv/asks/tls /srv/asks/password | paste -sd,)" 'a  b#c,true,s3cr3t $word'
			not grep -r s3cr3t /var/cache/debconf /var/lib/kedge`,
		drifts: map[string]string{
			"purged":     `dpkg --purge asks; rm -r /srv/asks`,
			"reanswered": `echo asks asks/site string other | debconf-set-selections; dpkg-reconfigure -fnoninteractive asks`,
		},
		absent: []document{declare("Package[asks]", "state: absent, debconf: {asks/site: x}")},
		gone:   `not dpkg --status asks`,
	})
}

func TestPackageOptionsOnApt(t *testing.T) {
	boot := func(t testbed.T) *testbed.Machine {
		m := testbed.Debian(t)
		m.AddDebs(asking("adopted"), asking("fresh"), asking("stubborn"), asking("locked"), asking("wrong"),
			pkg{Name: "lean", Fields: []string{"Recommends: lean-extra", "Conflicts: displaced"}}, pkg{Name: "lean-extra"}, pkg{Name: "displaced"},
			pkg{Name: "full", Fields: []string{"Recommends: full-extra", "Depends: lean"}}, pkg{Name: "full-extra"}, pkg{Name: "one"}, pkg{Name: "two"})
		return m
	}
	fresh := func(scenario func(*node)) func(*node) {
		return func(n *node) { n.sh("rm -rf /var/lib/kedge"); scenario(n) }
	}
	scenarios(t, boot, map[string]func(*node){
		"recommends holds for its own package alone": fresh(func(n *node) {
			n.sh(`apt-get -y install displaced; echo 'APT::Install-Recommends "true";' >/etc/apt/apt.conf.d/zz-test`)
			n.apply(declare("Package[full]", ""), declare("Package[lean]", "recommends: false"), declare("Package[displaced]", "state: absent")).succeeded()
			n.sh(`dpkg --status full full-extra lean; not dpkg --status lean-extra; not dpkg --status displaced`)
		}),
		"a name that leaves a list is pruned": fresh(func(n *node) {
			n.policy = pruneAll
			n.apply(declare("Package[tools]", "names: [one, two]")).succeeded().has("Package[two]", "create converged")
			n.apply(declare("Package[renamed]", "names: [one]")).succeeded().has("Package[one]", "none converged")
			n.sh(`dpkg --status one; not dpkg --status two`)
		}),
		"undo and pruning take answers back": fresh(reversal{
			setup: `echo adopted adopted/site string old | debconf-set-selections; DEBIAN_FRONTEND=noninteractive apt-get -y install adopted`,
			state: `cat /srv/adopted/site /srv/adopted/tls; debconf-show adopted fresh | grep -e '^\*' -e adopted/ | sort; dpkg-query -W fresh || true`,
			change: []document{
				declare("Package[adopted]", "debconf: {adopted/site: new, adopted/tls: true}"), declare("Package[fresh]", "debconf: {fresh/site: new}"),
			},
		}.run),
		"an answer that has no effect fails": fresh(func(n *node) {
			n.apply(declare("Package[stubborn]", "debconf: {stubborn/site: a}")).succeeded()
			n.sh(`echo a >/srv/stubborn/fixed`)
			n.apply(declare("Package[stubborn]", "debconf: {stubborn/site: b}")).has("Package[stubborn]", "update failed", `changed the answer to stubborn/site to "a"`)
			n.unchangedBy("a pass that nobody watches", func() { n.kedge(atomicApply).has("Package[stubborn]", "none failed", "changed the answer") })
			n.sh(`rm /srv/stubborn/fixed`)
			n.apply().succeeded()
			for range 2 {
				n.apply(declare("Package[stubborn]", "debconf: {stubborn/site: broken}")).has("Package[stubborn]", "update failed", "cannot configure")
			}
			n.sh(`same "$(cat /srv/stubborn/site)" b`)
			n.apply(declare("Package[stubborn]", "debconf: {stubborn/site: b, stubborn/sight: x}")).has("Package[stubborn]", "update failed", "does not ask stubborn/sight")
		}),
		"a password is given again only when it changes": fresh(func(n *node) {
			locked := declare("Package[locked]", `debconfPasswords: {locked/password: "{{ secrets.db }}"}`)
			n.policy = pruneAll
			n.secret("db", "first-password")
			n.apply(locked).succeeded()
			n.apply().isSilent()
			n.secret("db", "second-password")
			n.declare(slices.Concat([]document{locked}, lateFailure)...)
			if failed := n.kedge(atomicApply); len(failed.NotUndone) != 1 {
				n.t.Errorf("want the password named as not undone: %v\n%s", failed.NotUndone, failed)
			}
			n.secret("db", "first-password")
			n.apply(locked).has("Package[locked]", "update converged", "locked/password", "cannot see")
			n.apply(declare("Package[locked]", "")).succeeded()
			n.sh(`same "$(cat /srv/locked/password) $(wc -l </srv/locked/runs)" 'first-password 3'`)
		}),
		"a secret stays out of the file that all can read": fresh(func(n *node) {
			n.secret("db", "third-password")
			n.apply(declare("Package[wrong]", `debconf: {wrong/password: "{{ secrets.db }}"}`)).has("Package[wrong]", "none failed", "move that answer to debconfPasswords")
			for _, result := range []string{"create failed", "update failed"} {
				n.apply(declare("Package[wrong]", `debconfPasswords: {wrong/site: "{{ secrets.db }}"}`)).has("Package[wrong]", result, "wrong/site is no password")
				n.sh(`same "$(find /var/cache/debconf -type f -perm -o+r | xargs grep -l third-password)" ''`)
			}
		}),
	})
}

func TestPackageOptionsOnDnf(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.RHEL)
	n.AddRPMs(pkg{Name: "lean", Fields: []string{"Recommends: lean-extra"}}, pkg{Name: "lean-extra"},
		pkg{Name: "full", Fields: []string{"Recommends: full-extra"}}, pkg{Name: "full-extra"})
	n.apply(declare("Package[full]", "recommends: true"), declare("Package[lean]", "recommends: false"), declare("Package[other]", "debconf: {a/b: c}")).
		has("Package[other]", "none failed", "dnf has no debconf")
	n.sh(`rpm -q full full-extra lean; not rpm -q lean-extra`)
}
