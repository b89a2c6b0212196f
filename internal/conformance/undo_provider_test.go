//go:build system

package conformance_test

import (
	"slices"
	"testing"

	"kedge/internal/testbed"
)

// A reversal is a change on one provider that undo and pruning both take back. The property tests cover Debian.
type reversal struct {
	// state prints what the change touches, without Kedge.
	setup, state string
	change       []document
	// destructive is more of the change, which only an undo takes back.
	destructive []document
}

// lateFailure fails after every other resource.
var lateFailure = []document{
	declare("File[marker]", "path: /srv/marker, content: x"),
	declare("Check[no-marker]", "command: test ! -e /srv/marker, timeout: 100ms"),
}

func (r reversal) run(n *node) {
	n.policy = pruneAll
	n.sh(r.setup)
	before := n.sh(r.state)

	n.declare(slices.Concat(r.change, r.destructive, lateFailure)...)
	failed := n.kedge(atomicApply).has("Check[no-marker]", "none failed")
	for _, d := range slices.Concat(r.change, r.destructive) {
		if !failed.unit(d.ref).Changed() {
			n.t.Fatalf("%s gave the undo nothing to do:\n%s", d.ref, failed)
		}
	}
	if len(failed.NotUndone) > 0 {
		n.t.Errorf("not undone: %v", failed.NotUndone)
	}
	wantSameState(n.t, "after the undo", before, n.sh(r.state))

	if n.apply(r.change...).succeeded(); n.sh(r.state) == before {
		n.t.Fatal("the state does not show the change")
	}
	n.declare()
	n.apply().succeeded()
	wantSameState(n.t, "after pruning", before, n.sh(r.state))
}

func TestDnfUndoesAndPrunes(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.RHEL)
	n.AddRPMs(pkg{Name: "tool", Files: map[string]string{"/etc/tool.conf": "packaged\n"}}, pkg{Name: "vendor"}, pkg{Name: "old"})
	reversal{
		setup: `rpm --install /opt/rpms/*/vendor-* /opt/rpms/*/old-*`,
		state: `rpm -qa | sort; find /etc/tool.conf* /etc/yum.repos.d 2>/dev/null | sort; grep -s '^[a-z]' /etc/dnf/plugins/versionlock.list || true`,
		change: []document{
			declare("Package[tool]", ""), declare("Package[vendor]", "hold: true"),
			declare("Repository[mirror]", "url: 'file://"+testbed.RPMDir+"', unsigned: true"),
		},
		destructive: []document{declare("Package[old]", "state: absent")},
	}.run(n)
}

func TestOpenRCAndBusyBoxUndoAndPrune(t *testing.T) {
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"services": reversal{
			setup: scriptFunction + `script busy command=/bin/sleep command_args=1001 command_background=true
				script idle command=/bin/sleep command_args=1002 command_background=true
				rc-update add busy default; rc-service busy start`,
			state: `rc-update show; ls /etc/init.d /run/openrc/started; ps -eo args= | grep '^/bin/sleep 100' | sort`,
			change: []document{
				declare("Service[busy]", "state: stopped, enabled: false"), declare("Service[idle]", "state: running, enabled: true"),
				declare("File[made]", `path: /etc/init.d/made, mode: 755,
  content: "#!/sbin/openrc-run\npidfile=/run/made.pid\ncommand=/bin/sleep\ncommand_args=1003\ncommand_background=true\n"`),
				declare("Service[made]", "state: running, enabled: true", "restartOn: ['File[made]']"),
			},
		}.run,
		"accounts": reversal{
			setup: `addgroup -g 4310 ops; adduser -D -u 4300 -g Olga -s /bin/sh olga; adduser -D -u 4301 bob; addgroup bob ops
				echo 'bob:$5$own$hash' | chpasswd -e; sed -i '/^bob:/s/:[0-9]*:0:99999:/:19000:1:90:/' /etc/shadow; grep :19000: /etc/shadow`,
			state: `sort /etc/passwd /etc/group /etc/shadow`,
			change: []document{
				declare("Group[team]", "gid: 4200"), declare("User[ada]", "uid: 4201, primaryGroup: team, memberOf: [ops]"),
				declare("User[olga]", "comment: Olga K., shell: /bin/bash, memberOf: [audio]"),
			},
			destructive: []document{declare("User[bob]", "state: absent")},
		}.run,
	})
}

func TestAnUndoInstallsFromARepositoryThatItHasPutBack(t *testing.T) {
	t.Parallel()
	n := furnished(t)
	const source = "url: 'file:///opt/extra', suite: ./, unsigned: true, id: "
	n.apply(declare("Repository[extra]", source+"parked"), declare("Package[extra]", ""), declare("File[beside]", "path: /srv/beside, content: x")).succeeded()
	n.declare(declare("Repository[extra]", source+"moved", "requires: ['Exec[doomed]']"), declare("Exec[doomed]", "command: exit 1, creates: /never, undo: exit 0"))
	n.wantUndone("Exec[doomed]", n.exactState(), "a failed pass")
}
