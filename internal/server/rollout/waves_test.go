package rollout_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func (w *world) setWaves(ring string) { w.editRing(ring, func(r *protocol.Ring) { r.Waves = true }) }

// toldToTake lists the machines that may pull a release that they do not have.
func (w *world) toldToTake(version string) []*agent {
	return slices.DeleteFunc(slices.Clone(w.agents), func(a *agent) bool {
		d := w.fleet.Assign(a.name, w.now)
		return d.Action != rollout.Take || d.Work.ReleaseUUID != version || a.good.ReleaseUUID == version
	})
}

func TestWavesGrowFourfoldWithResultsAndNeverWithTime(t *testing.T) {
	w := fleetOf(t, numbered("prod-web", 300))
	w.setWaves("web")
	w.start("v1")
	w.wait(24 * time.Hour)
	var sizes []int
	for wave := w.toldToTake("v1"); len(wave) > 0; wave = w.toldToTake("v1") {
		sizes = append(sizes, len(wave))
		for _, a := range wave[1:] {
			w.step(a)
		}
		equal(w, "machines still to take it before the last of a wave has", len(w.toldToTake("v1")), 1)
		w.step(wave[0])
	}
	equal(w, "waves", fmt.Sprint(sizes), "[1 4 20 100 175]")
	w.wantRollout("v1", "completed")
}

func TestAWavePassesOverAbsentMachinesButWaitsForOneThatItMayHaveKilled(t *testing.T) {
	w := fleetOf(t, numbered("prod-web", 4))
	w.setWaves("web")
	line := w.byBucket("v1")
	w.pause(line[0].name, true)
	line[1].offline = true
	w.start("v1")
	w.wantWhy(line[2].name, "runs no release because no good release has cleared prod; v1 reaches it in a later wave, once the machines ahead of it have applied.")
	w.wait(rollout.SilentAfter)
	w.poll(line[2])
	line[2].offline = true
	w.wait(time.Hour)
	w.converge()
	equal(w, "the last machine", w.row("v1", line[3].name).State, protocol.MachineWaiting)
	equal(w, "the replacement", w.row("v1", line[2].name).State, protocol.MachinePending)
}

func TestAWaveThatHasFailedForGoodHaltsItsRing(t *testing.T) {
	w := fleetOf(t, numbered("prod-web", 3))
	w.setWaves("web")
	w.breakOn("v1", "web")
	line := w.byBucket("v1")
	line[0].givesUp = true
	w.deploy("v1")
	w.wantStall("v1", "The rollout is halted: ring web halted because 1 machine of a wave failed in prod and stopped trying.")
	own, spared := w.row("v1", line[0].name), w.row("v1", line[1].name)
	equal(w, "latched, and only in a halted ring", [4]bool{own.Latched, own.InHaltedRing, spared.Latched, spared.InHaltedRing}, [4]bool{true, false, false, true})
	equal(w, "final counts", *w.status("v1").Rollout.FinalCounts, protocol.FinalCounts{StateCounts: protocol.StateCounts{Failed: 3}, InHaltedRing: 2})
}

func TestARingOfOneHaltsOnceItsMachineHasGivenUp(t *testing.T) {
	for threshold, want := range map[int]string{10: "halted prod", 0: "running prod"} {
		w := fleetOf(t, "prod-web-1")
		w.editRing("web", func(r *protocol.Ring) { r.FailureCountThreshold = threshold })
		w.breakOn("v1", "web")
		w.deploy("v1")
		for try := range 4 {
			w.wantRollout("v1", "running prod")
			equal(w, "needs a fix while it is retried", w.status("v1").Summary.NeedsFix, false)
			w.agents[0].todo, w.agents[0].givesUp = true, try == 3
			w.converge()
		}
		w.wantRollout("v1", want)
		equal(w, "needs a fix", w.status("v1").Summary.NeedsFix, threshold == 0)
	}
}

func TestARingsLadderStartsWhenTheRingsBeforeItHaveApplied(t *testing.T) {
	w := fleetOf(t, "prod-db-1 prod-web-1")
	w.editRing("cache", func(r *protocol.Ring) { r.After = []string{"db"} })
	w.editRing("web", func(r *protocol.Ring) { r.After, r.WaveLadder = []string{"cache"}, ladder(5, 100) })
	w.start("v1")
	w.wait(time.Hour)
	w.wantTold("take:v1 keep")
	w.wantWhy("prod-web-1", "runs no release because no good release has cleared prod; v1 can reach it once it has applied in ring cache.")
	w.converge()
	w.wait(5*time.Minute - time.Second)
	w.wantTold("take:v1 keep")
	w.wait(time.Second)
	w.wantTold("take:v1 take:v1")

	w.agents[0].givesUp = true
	w.breakOn("v2", "db")
	w.deploy("v2")
	w.wantRollout("v2", "halted prod")
	w.wantStates("v2", "failed waiting")

	w.wantRefusal(w.fleet.CheckOrder(protocol.Ring{Slug: "db", After: []string{"web"}}), rollout.ErrInvalid, "after: that makes a cycle: db after web after cache after db")
	w.wantRefusal(w.fleet.CheckOrder(protocol.Ring{Slug: "db", After: []string{"dns"}}), rollout.ErrInvalid, `after: there is no ring "dns"`)
}
