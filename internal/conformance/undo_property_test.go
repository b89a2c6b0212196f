//go:build system

package conformance_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
)

// failures each fail in their last resource, and so at another place in the pass.
var failures = [][]document{
	{declare("Repository[doomed]", "url: 'file:///nowhere', suite: ./, unsigned: true")},
	{declare("User[doomed]", "uid: 4290, memberOf: [no-such-group]")},
	{declare("Package[doomed]", "")},
	{declare("Mount[doomed]", "path: /srv/doomed/mnt, device: none, fstype: no-such-type")},
	{declare("Archive[doomed]", "path: /srv/doomed/dist, url: 'file:///opt/dist-0.tar', sha256: '"+strings.Repeat("0", 64)+"'")},
	{declare("File[doomed]", "path: /srv/doomed/file, content: bad, validate: [grep, good, '%s']")},
	{declare("Sysctl[net.ipv4.tcp_syn_retries]", "value: 1000")},
	{declare("Exec[doomed]", "command: touch /srv/half; exit 1, creates: /srv/half, undo: rm -f /srv/half")},
	{
		declare("File[doomed]", `path: /etc/systemd/system/doomed.service, content: "[Service]\nExecStart=/bin/false\n"`),
		declare("Service[doomed]", "state: running", "restartOn: ['File[doomed]']"),
	},
	{
		declare("File[doomed]", "path: /srv/doomed/marker, content: x"),
		declare("Check[doomed]", "command: test ! -e /srv/doomed/marker, timeout: 100ms"),
	},
}

// spoil adds a failure to a manifest, and has it block one other resource with all that follows from that.
func spoil(random *rand.Rand, documents []document) (spoiled []document, failing string) {
	failure := failures[random.IntN(len(failures))]
	failing = failure[len(failure)-1].ref
	documents[random.IntN(len(documents))].yaml += fmt.Sprintf("requires: ['%s']\n", failing)
	return slices.Concat(documents, failure), failing
}

const (
	atomicApply = "kedge apply --atomic"
	// killed is the exit status after SIGKILL.
	killed = 128 + 9
)

// Each round starts from what the good manifests before it made: at first from nothing, and later from a machine
// on which the failed pass also prunes.
func TestAFailedPassLeavesTheMachineAsItWas(t *testing.T) {
	forEachSeed(t, func(n *node, random *rand.Rand) {
		var good []document
		kills := 0
		for round := range 2 {
			if round > 0 {
				good = drawManifest(random, false)
				n.t.Logf("a good manifest:\n%s", describe(good))
				n.apply(good...).succeeded()
			}
			drawn := drawManifest(random, true)
			if round == 0 { // only an earlier version takes a Script back
				drawn = slices.DeleteFunc(drawn, func(d document) bool { return strings.HasPrefix(d.ref, "Script[") })
			}
			bad, failing := spoil(random, drawn)
			n.t.Logf("a manifest that fails:\n%s", describe(bad))
			n.declare(bad...)
			before, started := n.exactState(), time.Now()
			n.wantUndone(failing, before, "a failed pass")
			took := time.Since(started)

			for range 2 {
				moment := time.Duration(random.Float64() * 0.7 * float64(took))
				if n.killAfter(moment) {
					n.t.Logf("killed after %s of %s", moment, took)
					kills++
				}
			}
			n.wantUndone(failing, before, "killed passes, and one more")

			// What Kedge remembers must have gone back too.
			n.declare(good...)
			n.apply().isSilent()
		}
		if kills == 0 {
			n.t.Error("every pass was over before its kill")
		}
	})
}

// A few seeds draw only a few of the failures, and a resource that fails has often begun to change something.
func TestEachFailureAloneLeavesNothing(t *testing.T) {
	t.Parallel()
	n := furnished(t)
	before := n.exactState()
	for _, failure := range failures {
		n.declare(failure...)
		if failed := n.kedge(atomicApply); failed.unit(failure[len(failure)-1].ref).State != protocol.UnitFailed || len(failed.NotUndone) > 0 {
			t.Errorf("want a failure and nothing that stays, and got %v:\n%s", failed.NotUndone, failed)
		}
	}
	wantSameState(t, "the failures changed the machine", before, n.exactState())
}

func (n *node) wantUndone(failing, before, what string) {
	n.t.Helper()
	failed := n.kedge(atomicApply)
	if failed.code != 1 || failed.unit(failing).State != protocol.UnitFailed || !failed.Undone || len(failed.NotUndone) > 0 {
		n.t.Fatalf("%s: want %s to fail and all to be undone; undone is %t, except %v:\n%s", what, failing, failed.Undone, failed.NotUndone, failed)
	}
	wantSameState(n.t, what+" changed the machine:\n"+failed.String(), before, n.exactState())
}

// killAfter reports whether the pass, or its undo, was still running at that moment. Its children live on.
func (n *node) killAfter(moment time.Duration) bool {
	n.t.Helper()
	return n.Try(fmt.Sprintf("timeout --foreground --signal=KILL %.3f %s --repo %s >/dev/null 2>&1", moment.Seconds()+0.001, atomicApply, fleetDir)).Code == killed
}

// A drawn moment seldom falls between two programs of one restoration, so here the first of them does the killing.
func TestAnUndoThatIsKilledHalfwayGoesOn(t *testing.T) {
	t.Parallel()
	n := furnished(t)
	for _, c := range []struct {
		change document
		// program kills Kedge when it has run with this argument.
		program, argument string
	}{
		{declare("Package[tool]", ""), "apt-get", "tool-"},
		{declare("User[olga]", "state: absent"), "useradd", "olga"},
		{declare("Group[interns]", "state: absent"), "groupadd", "interns"},
	} {
		before := n.exactState()
		n.declare(append([]document{c.change}, lateFailure...)...)
		n.Write("/usr/local/sbin/"+c.program, fmt.Sprintf(`#!/bin/sh
			PATH=/usr/sbin:/usr/bin %s "$@" || exit
			case " $* " in *" --simulate "* | *" --download-only "*) ;; *" %s "*) rm "$0"; kill -KILL $PPID; esac`, c.program, c.argument))
		if result := n.Try(atomicApply + " --repo " + fleetDir); result.Code != killed {
			t.Fatalf("%s did not kill the undo: %s", c.program, result)
		}
		n.wantUndone("Check[no-marker]", before, "a kill after "+c.program)
	}
}
