package rollout_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func TestAReleaseWalksTheEnvironmentsInOrder(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-db-1 prod-web-1")
	w.start("v1")
	w.wantTold("take:v1 take:v1 keep")
	w.wantStates("v1", "pending pending waiting")
	w.wantStall("v1", "")
	w.wantWhy("staging-web-1", "runs no release and is about to be offered v1.")
	w.wantWhy("prod-web-1", "runs no release because no good release has cleared prod; v1 is still in staging, and can reach it once it is promoted to prod.")

	w.step(w.agent("staging-web-1"))
	w.wantBlocking("v1", protocol.Blocking{Pending: 1})
	w.wantTold("take:v1 take:v1 keep")
	w.wantWhy("staging-web-1", "runs v1, which is being rolled out; that changes with the next rollout.")

	w.step(w.agent("staging-db-1"))
	w.wantRollout("v1", "running prod")
	w.wantEvent("The rollout of v1 was promoted from staging to prod.")
	w.converge()
	w.wantRollout("v1", "completed")
	w.wantStates("v1", "applied applied applied")
	w.wantWhy("prod-web-1", "runs v1, the last good release to clear prod; that changes with the next rollout.")
}

func TestTheDatabaseRingHaltsInStagingWhileWebGoesOn(t *testing.T) {
	w := fleetOf(t, "staging-db-1 staging-db-2 staging-db-3 staging-web-1 prod-db-1 prod-web-1")
	w.deploy("v1")
	w.setLadder("web", 5, 100)
	w.breakOn("v2", "db")
	w.deploy("v2")
	const reason = "ring db halted because 2 of 3 machines failed in staging (the threshold is 2)"
	w.wantRollout("v2", "running staging")
	w.wantStates("v2", "failed failed failed waiting waiting waiting")
	w.wantStall("v2", "Promotion is blocked: "+reason+".")
	w.wantTold("stay:v1 stay:v1 take:v1 take:v1 take:v1 take:v1")
	w.wantWhy("staging-db-3", "runs v1, the last good release to clear staging; v2 will not reach it, because ring db halted.")

	w.wait(5 * time.Minute)
	w.converge()
	w.wantRollout("v2", "halted staging")
	w.wantStall("v2", "The rollout is halted: "+reason+".")
	w.wantRunning("v1 v1 v1 v2 v1 v1")
	w.wantTold("stay:v1 stay:v1 take:v1 stay:v2 take:v1 take:v1")
}

func TestAfterAYankTheHotfixReachesTheBrokenMachinesFirst(t *testing.T) {
	w := fleetOf(t, "staging-db-1 staging-db-2 staging-db-3 prod-db-1")
	w.deploy("v1")
	w.breakOn("v2", "db-1")
	w.start("v2")
	w.step(w.agent("staging-db-1"))
	w.step(w.agent("staging-db-2"))
	w.yank("v2")
	w.wantStall("v2", "The rollout is halted: the release was yanked: broke the db ring.")
	w.converge()
	w.wantTold("stay:v1 stay:v2 take:v1 take:v1")
	equal(w, "yanked", strings.Join(w.fleet.Assign("staging-db-1", w.now).Yanked, " "), "v2")
	w.wantWhy("staging-db-1", "runs v1 and failed on v2; that changes with a fix, a change of its values or a new try.")
	w.wantWhy("staging-db-2", "runs v2 (yanked) because nothing later has cleared staging for its ring; that changes with the next rollout.")
	w.wantRefusal(w.tryStart(rollout.Request{ReleaseUUID: "v2"}), rollout.ErrInvalid, "cannot roll out v2: the release was yanked: broke the db ring")

	w.editRing("db", func(r *protocol.Ring) { r.WaveLadder, r.FailureCountThreshold = ladder(30, 100), 1 })
	w.hotfix("v3", "v2")
	w.wantStates("v3", "pending pending waiting waiting")
	w.converge()
	w.wantRunning("v3 v3 v1 v1")
	w.wait(30 * time.Minute)
	w.converge()
	w.wantRollout("v3", "running prod")
}

func TestAHotfixDoesNotSkipAnEnvironment(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.deploy("v1")
	w.hotfix("v2", "v1")
	w.wantTold("take:v2 take:v1")
}

func TestAMissingSecretHoldsPromotionUntilItIsCreated(t *testing.T) {
	w := fleetOf(t, "staging-db-1 staging-web-1 prod-db-1")
	w.editValues("staging-db-1", func(a *agent) { a.missingSecret = true })
	w.deploy("v1")
	w.wantStates("v1", "errored applied waiting")
	w.wantBlocking("v1", protocol.Blocking{Errored: 1})
	w.wantStall("v1", `In staging, staging-db-1 is errored: there is no secret "db_password".`)
	w.wantWhy("staging-db-1", `runs no release and cannot be given v1 until its values render: there is no secret "db_password".`)
	equal(w, "the row's error", w.row("v1", "staging-db-1").Error, errNoSecret.Error())

	w.editValues("staging-db-1", func(a *agent) { a.missingSecret = false })
	w.converge()
	w.wantRollout("v1", "completed")
}

func TestAMachinePausedBeforeApplyingGatesAndOnePausedAfterDoesNot(t *testing.T) {
	for name, pause := range map[string]func(*world, string){
		"on the server": func(w *world, name string) { w.pause(name, true) },
		"locally":       func(w *world, name string) { w.agent(name).localPause = true; w.poll(w.agent(name)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := fleetOf(t, "staging-web-1 staging-web-2 staging-web-3 prod-web-1")
			w.start("v1")
			w.step(w.agent("staging-web-1"))
			pause(w, "staging-web-1")
			pause(w, "staging-web-2")
			w.rotateSecret()
			w.converge()
			w.wantStates("v1", "paused paused applied waiting")
			w.wantTold("keep keep take:v1 keep")
			w.wantBlocking("v1", protocol.Blocking{Paused: 1})
			w.wantStall("v1", "In staging, staging-web-2 was paused before applying the release, and holds it until unpaused or unassigned from the environment.")
			equal(w, "the pause flag", w.fleet.Assign("staging-web-2", w.now).Pause.ConfigPaused, name == "on the server")

			w.move("staging-web-2", "", "web")
			w.wantRollout("v1", "running prod")
		})
	}
}

func TestAnEnvironmentWhereNothingCanConvergeHolds(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-db-1")
	w.move("staging-web-1", "staging", "")
	w.deploy("v1")
	w.wantStates("v1", "waiting waiting")
	w.wantStall("v1", "In staging, nothing can converge: no machine has both this environment and a ring.")
	w.wantWhy("staging-web-1", "runs no release and is served nothing until it has both an environment and a ring.")

	w.move("staging-web-1", "staging", "web")
	w.poll(w.agent("staging-web-1"))
	w.run(w.agent("staging-web-1"))
	w.editRing("web", func(r *protocol.Ring) { r.Pause = protocol.Pause{ConfigPaused: true, ConfigPauseReason: "disk swap"} })
	w.converge()
	w.wantStall("v1", "In staging, nothing can converge: every machine is paused.")
	w.wantWhy("staging-web-1", "runs v1 and changes nothing until ring web is unpaused: disk swap.")

	w.editRing("web", func(r *protocol.Ring) { r.Pause = protocol.Pause{} })
	w.editEnv("prod", func(e *protocol.Environment) {
		e.Pause = protocol.Pause{ConfigPaused: true, ConfigPauseReason: "Change\nfreeze."}
	})
	w.wantStall("v1", "Environment prod is paused: Change freeze.")
	equal(w, "active_environment_paused", w.status("v1").Summary.ActiveEnvironmentPaused, true)
}

func TestTheLadderOpensByBucketAndStartsAgainInEachEnvironment(t *testing.T) {
	w := fleetOf(t, numbered("staging-web", 200)+"prod-web-1")
	w.editRing("web", func(r *protocol.Ring) { r.WaveLadder = rollout.DefaultLadder() })
	w.start("v1")
	wantOpen := func(pct int) {
		t.Helper()
		for _, row := range w.status("v1").Machines {
			equal(w, row.Hostname+" is eligible", row.Eligible, row.Environment == "staging" && bucket(row.UUID, "v1") < pct)
		}
	}
	wantOpen(1)
	ring := w.status("v1").Environments[0].Rings[0]
	equal(w, "the next step", [3]int64{int64(ring.Pct), int64(ring.NextPct), ring.NextStepAt.Unix()}, [3]int64{1, 10, monday.Unix() + 300})
	w.wait(299 * time.Second)
	wantOpen(1)
	w.wait(time.Second)
	wantOpen(10)

	w.setLadder("web", 0, 60, 120, 100)
	wantOpen(60)
	w.setLadder("web", 0, 1, 120, 100)
	wantOpen(60)

	w.wait(2 * time.Hour)
	w.converge()
	w.wantRollout("v1", "running prod")
	equal(w, "prod's ladder", w.status("v1").Environments[1].Rings[0].Pct, 1)
	w.wantStall("v1", "")
	w.wantWhy("prod-web-1", fmt.Sprintf("runs no release because no good release has cleared prod; "+
		"v1 reaches it at 2026-03-02 16:05:00 UTC, when the ladder opens to 100%% (its bucket is %d).", bucket("prod-web-1", "v1")))

	w.setLadder("web", 0, 1)
	w.wantStall("v1", "In prod, prod-web-1 is never elected, because the wave_ladder tops out below 100%.")
}

func TestBucketIsTheDocumentedHash(t *testing.T) {
	// From: printf '%s' "$machine:$release" | sha256sum
	const machine, release = "0b9d6c1e-5f43-4a77-9d0a-3c2f8e1b7a64", "7c1f0e52-88aa-4b3d-b6e9-d41a90c5f213"
	if got, want := rollout.Bucket(machine, release), int(uint64(0x1f982a6b4e55e43f)%100); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestFailureThresholds(t *testing.T) {
	for _, c := range []struct {
		name                         string
		count, pct, members, failing int
		halts                        bool
	}{
		{"below the count", 3, 0, 4, 2, false},
		{"at the count", 3, 0, 4, 3, true},
		{"half of a small ring", 10, 50, 9, 5, true},
		{"under half", 10, 50, 9, 4, false},
		{"one failure is never a share", 10, 50, 2, 1, false},
		{"a count of 0 turns both off", 0, 50, 4, 4, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := fleetOf(t, numbered("prod-web", c.members))
			w.editRing("web", func(r *protocol.Ring) { r.FailureCountThreshold, r.FailurePctThreshold = c.count, c.pct })
			for _, a := range w.agents[:c.failing] {
				a.sick = true
			}
			w.deploy("v1")
			equal(w, "halted", len(w.status("v1").Summary.HaltedRings) > 0, c.halts)
		})
	}
}

func TestAFlappingMachineCountsOnceAndDropsOutWhenItRecovers(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-2 prod-web-1")
	flapping := w.agent("staging-web-1")
	flapping.sick = true
	w.deploy("v1")
	w.drift(flapping)
	w.converge()
	w.wantStall("v1", "In staging, staging-web-1 is failing.")

	flapping.sick = false
	w.drift(flapping)
	w.converge()
	w.wantRollout("v1", "completed")
}

func TestABreachInAPassedEnvironmentStopsTheRingEverywhere(t *testing.T) {
	w := fleetOf(t, "staging-db-1 staging-db-2 prod-db-1 prod-web-1")
	w.start("v1")
	for _, a := range w.agents[:2] {
		w.step(a)
	}
	w.wantRollout("v1", "running prod")
	for _, a := range w.agents[:2] {
		a.sick = true
		w.drift(a)
	}
	w.converge()
	w.wantRollout("v1", "halted prod")
	w.wantRunning("v1 v1 - v1")
}

func TestABreachAfterCompletionOnlyKeepsTheReleaseFromThatRingsNewcomers(t *testing.T) {
	w := fleetOf(t, "prod-db-1 prod-db-2 prod-web-1")
	w.deploy("v1")
	w.deploy("v2")
	for _, a := range w.agents[:2] {
		a.sick = true
		w.drift(a)
	}
	w.converge()
	w.add("prod-db-3 prod-web-2")
	w.wantRollout("v2", "completed")
	w.wantTold("stay:v2 stay:v2 take:v2 take:v1 take:v2")
}

func TestNewcomersToAPassedEnvironmentGetTheReleaseAndNeverGate(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.start("v1")
	w.step(w.agents[0])
	w.setLadder("web", 60, 100)
	w.add("staging-web-2")
	w.wantStates("v1", "applied pending pending")
	w.step(w.agents[1])
	w.wantRollout("v1", "completed")
}

func TestTheCursorTakesTheLowestEnvironmentNotPassed(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.start("v1")
	w.step(w.agents[0])
	w.editEnv("dev", func(e *protocol.Environment) { e.PromotionOrder = 20 })
	w.wantRollout("v1", "running dev")
	w.wantTold("take:v1 keep")

	w.removeEnv("dev")
	w.removeEnv("staging")
	w.editEnv("staging", func(e *protocol.Environment) { e.PromotionOrder, e.RequiresApproval = 10, true })
	w.wantRollout("v1", "running staging")
	w.wantTold("keep keep")
}

func TestSilenceIsNeverSuccess(t *testing.T) {
	w := fleetOf(t, numbered("staging-web", 6))
	for _, a := range w.agents[1:] {
		a.offline = true
	}
	w.deploy("v1")
	w.wantStall("v1", "")
	w.wait(rollout.SilentAfter)
	w.wantBlocking("v1", protocol.Blocking{Pending: 5})
	w.wantStall("v1", "In staging, staging-web-2, staging-web-3, staging-web-4 and 2 more have been silent for over 10m.")
	w.wantWhy("staging-web-2", "runs no release and has been silent since 2026-03-02 12:00:00 UTC; it takes v1 when it is back.")
}

func TestAMachineThatIsHeardFromButNeverAppliesIsNamed(t *testing.T) {
	w := fleetOf(t, "staging-web-1")
	a := w.agents[0]
	w.start("v1")
	w.poll(a)
	w.wait(rollout.SilentAfter)
	w.wantStall("v1", "In staging, staging-web-1 was offered the release over 10m ago, with no result yet.")
	w.wantWhy(a.name, "runs no release and was offered v1 at 2026-03-02 12:00:00 UTC, with no result yet.")

	a.observing = true
	w.converge()
	w.wantStates("v1", "pending")
	w.wantStall("v1", "In staging, staging-web-1 is in observe mode, which never applies a release.")
	w.wantWhy(a.name, "runs no release and only observes, so it applies v1 once its agent leaves observe mode.")
}
