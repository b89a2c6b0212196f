package rollout_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
)

// cluster is three nodes on v1 that may change one at a time, in the order in which v2 reaches them.
func cluster(t *testing.T, edit func(*protocol.Ring)) (w *world, first, second, third *agent) {
	w = fleetOf(t, numbered("prod-etcd", 3))
	w.deploy("v1")
	w.editRing("etcd", func(r *protocol.Ring) {
		r.MaxInFlight = 1
		edit(r)
	})
	w.agents = w.byBucket("v2")
	return w, w.agents[0], w.agents[1], w.agents[2]
}

func asItIs(*protocol.Ring) {}

// wantLine checks each machine's place: "slot", its position in the queue, or "-".
func (w *world) wantLine(version, want string) {
	w.tb.Helper()
	w.each("the line", want, func(a *agent) string {
		switch row := w.row(version, a.name); {
		case row.HoldsSlot:
			return "slot"
		case row.QueuePosition != nil:
			return fmt.Sprint(*row.QueuePosition)
		default:
			return "-"
		}
	})
}

func TestASlotIsFreedBySuccessAfterItHasSettled(t *testing.T) {
	w, first, second, third := cluster(t, func(r *protocol.Ring) { r.MinSettleSeconds = 120 })
	w.start("v2")
	w.wantStates("v2", "pending queued queued")
	w.wantLine("v2", "slot 1 2")
	w.wantTold("take:v2 keep keep")
	w.wantWhy(third.name, "runs v1 and takes v2 when it gets a slot in ring etcd, where it is number 2 in line.")

	w.converge()
	w.wantStall("v2", "In prod, "+first.name+" has applied the release and is still settling.")
	w.wait(119 * time.Second)
	w.drift(first)
	w.converge()
	w.wantLine("v2", "slot 1 2")
	w.wait(time.Second)
	w.wantLine("v2", "- slot 1")

	w.step(second)
	w.wait(2 * time.Minute)
	w.step(third)
	w.wantBlocking("v2", protocol.Blocking{Settling: 1})
	w.wait(2 * time.Minute)
	w.wantRollout("v2", "completed")
}

func TestASlotSurvivesARestartAndSupersession(t *testing.T) {
	w, first, _, _ := cluster(t, asItIs)
	w.start("v2")
	w.poll(first)
	w.restart(time.Minute)
	w.wantLine("v2", "slot 1 2")
	w.start("v3")
	w.wantTold("take:v3 keep keep")
}

func TestAFailedHolderKeepsItsSlotAndGetsTheNextReleaseFirst(t *testing.T) {
	w, first, _, _ := cluster(t, asItIs)
	w.breakOn("v2", "etcd")
	w.deploy("v2")
	w.end(w.fleet.Cancel, "v2", "")
	w.converge()
	w.drift(first)
	w.converge()
	w.wait(24 * time.Hour)
	w.wantLine("v2", "slot - -")

	w.setLadder("etcd", 60, 100)
	w.start("v3")
	w.wantStates("v3", "pending waiting waiting")
	w.converge()
	w.wantLine("v3", "- - -")
}

func TestAStallHaltsTheRingAndNeverHandsTheSlotOn(t *testing.T) {
	w, first, _, _ := cluster(t, func(r *protocol.Ring) { r.StallTimeoutSeconds = 600 })
	w.start("v2")
	w.poll(first)
	w.wait(9 * time.Minute)

	// A new offer restarts the clock, and a pause stops it.
	w.rotateSecret()
	w.poll(first)
	w.wait(9 * time.Minute)
	w.pause(first.name, true)
	w.wait(time.Hour)
	w.pause(first.name, false)
	w.wait(59 * time.Second)
	w.wantRollout("v2", "running prod")

	w.wait(time.Second)
	w.wantStall("v2", "The rollout is halted: ring etcd halted because "+first.name+" held a slot in prod for 10m without success.")
	w.wantLine("v2", "slot - -")

	w.start("v2")
	w.wait(9 * time.Minute)
	w.converge()
	w.wantRollout("v2", "completed")
}

func TestDowntimeAloneIsNoStall(t *testing.T) {
	w, first, _, _ := cluster(t, func(r *protocol.Ring) { r.StallTimeoutSeconds = 600 })
	w.start("v2")
	w.poll(first)
	w.restart(time.Hour)
	w.wait(30 * time.Second)
	w.converge()
	w.wantRollout("v2", "completed")
}

func TestAHolderStuckOnEarlierWorkIsNamed(t *testing.T) {
	w, first, _, _ := cluster(t, asItIs)
	w.start("v2")
	w.poll(first)
	first.offline = true
	w.deploy("v3")
	w.wait(time.Hour)
	w.wantStall("v3", "In prod, "+first.name+" holds a slot for earlier work that has not succeeded, with 2 machines in line.")
}

func TestDeletingOrUnassigningTheHolderFreesItsSlot(t *testing.T) {
	w, first, second, _ := cluster(t, asItIs)
	w.start("v2")
	w.poll(first)
	w.move(first.name, "", "etcd")
	w.wantLine("v2", "- slot 1")
	w.poll(second)
	w.leave(second.name)
	w.wantLine("v2", "- slot")
}

func TestPausedAndErroredMachinesArePassedOver(t *testing.T) {
	w, first, second, _ := cluster(t, asItIs)
	w.start("v2")
	w.pause(first.name, true)
	w.editValues(second.name, func(a *agent) { a.missingSecret = true })
	w.wantLine("v2", "- - slot")
}

func TestHotfixTargetsGoToTheHeadOfTheLine(t *testing.T) {
	w, _, _, third := cluster(t, func(r *protocol.Ring) { r.MaxInFlight = 0 })
	w.start("bad")
	w.step(third)
	w.yank("bad")
	w.editRing("etcd", func(r *protocol.Ring) { r.MaxInFlight = 1 })
	w.hotfix("v2", "bad")
	w.wantLine("v2", "1 2 slot")
}

func TestEveryKindOfNewWorkNeedsASlot(t *testing.T) {
	for name, change := range map[string]func(*world){
		"values":     (*world).rotateSecret,
		"generation": func(w *world) { w.fleet.ReapplyRing("etcd"); w.commit() },
		"catch-up":   func(w *world) { w.add("prod-etcd-4 prod-etcd-5") },
	} {
		t.Run(name, func(t *testing.T) {
			w, _, _, _ := cluster(t, asItIs)
			change(w)
			var busy []string
			for _, a := range w.agents {
				if w.poll(a); a.todo {
					busy = append(busy, a.name)
				}
			}
			equal(w, "machines at work: "+strings.Join(busy, " "), len(busy), 1)
			w.converge()
			equal(w, "applied", w.status("v1").Summary.Applied, len(w.agents))
		})
	}
}

func TestAnEphemeralMachinesFirstReleaseNeedsNoSlot(t *testing.T) {
	w, _, _, _ := cluster(t, asItIs)
	w.start("v2")
	w.add("prod-etcd-auto1")
	w.wantTold("take:v2 keep keep take:v2")
	w.step(w.agent("prod-etcd-auto1"))
	w.rotateSecret()
	w.wantTold("take:v2 keep keep keep")
}

func TestLoweringTheCapTakesBackSlotsThatAreNotInUse(t *testing.T) {
	w, _, second, _ := cluster(t, func(r *protocol.Ring) { r.MaxInFlight = 3 })
	w.start("v2")
	w.poll(second)
	w.editRing("etcd", func(r *protocol.Ring) { r.MaxInFlight = 1 })
	w.wantLine("v2", "1 slot 2")
}

func TestASilentNodeKeepsItsTurnUnlessItIsTolerated(t *testing.T) {
	w, first, _, _ := cluster(t, asItIs)
	first.offline = true
	w.editEnv("prod", func(e *protocol.Environment) { e.OfflineTolerancePct = 33 })
	w.deploy("v2")
	w.wait(time.Hour)
	w.wantLine("v2", "slot 1 2")

	w.editEnv("prod", func(e *protocol.Environment) { e.OfflineTolerancePct = 34 })
	w.converge()
	w.wantRollout("v2", "completed")
	w.wantRunning("v1 v2 v2")
}

func TestAPausedHolderKeepsItsSlotAndIsNamed(t *testing.T) {
	w, first, _, _ := cluster(t, asItIs)
	w.deploy("v2")
	w.rotateSecret()
	w.poll(first)
	w.pause(first.name, true)
	w.deploy("v2")
	w.wantStall("v2", "In prod, "+first.name+" is paused while holding a slot, with 2 machines in line.")
	w.wantWhy(first.name, "runs v2 and changes nothing until it is unpaused.")
}
