package rollout_test

import (
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func TestApprovalIsAskedForAtTheDoorAndSkipsNothing(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.editEnv("prod", func(e *protocol.Environment) { e.RequiresApproval = true })
	w.start("v1")
	w.wantRefusal(w.fleet.Approve(w.fleet.Running(), "", w.now), rollout.ErrConflict, "cannot approve the rollout of v1: it is not waiting for approval")
	w.converge()
	w.wantTold("take:v1 keep")
	w.wantStall("v1", "The rollout needs approval to enter prod.")
	w.wantEvent("The rollout of v1 needs approval to enter prod.")
	w.wantWhy("prod-web-1", "runs no release because no good release has cleared prod; v1 can reach it once it is approved for prod.")

	// The ladder's clock starts with the approval.
	w.setLadder("web", 5, 100)
	w.wait(time.Hour)
	w.must(w.fleet.Approve(w.fleet.Running(), "", w.now))
	w.wait(0)
	w.wantTold("take:v1 keep")
	w.wait(5 * time.Minute)
	w.wantTold("take:v1 take:v1")

	w.start("v1")
	equal(w, "awaiting approval after a reset", w.status("v1").Summary.AwaitingApproval, true)
}

func TestABreachWhileAwaitingApprovalHaltsTheRollout(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-2 prod-db-1")
	w.editEnv("prod", func(e *protocol.Environment) { e.RequiresApproval = true })
	w.deploy("v1")
	for _, a := range w.agents[:2] {
		a.sick = true
		w.drift(a)
	}
	w.converge()
	w.wantRefusal(w.fleet.Approve(w.rollouts["v1"].UUID, "", w.now), rollout.ErrConflict, "cannot approve the rollout of v1: it is halted")
}

func TestASoakStartsOverAfterAFailureButNotForANewcomer(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.editEnv("staging", func(e *protocol.Environment) { e.SoakSeconds = 3600 })
	w.deploy("v1")
	w.wantStall("v1", "Environment staging is soaking until 2026-03-02 13:00:00 UTC.")

	w.wait(30 * time.Minute)
	w.flap(w.agents[0])
	w.wantStall("v1", "Environment staging is soaking until 2026-03-02 13:30:00 UTC.")

	w.add("staging-web-2")
	w.wait(time.Hour)
	w.wantRollout("v1", "running staging")
	w.step(w.agent("staging-web-2"))
	w.wantRollout("v1", "running prod")
}

func TestToleratedMachinesAreNamedAndCatchUp(t *testing.T) {
	w := fleetOf(t, numbered("staging-web", 4)+"prod-web-1")
	w.editEnv("staging", func(e *protocol.Environment) { e.OfflineTolerancePct = 25 })
	w.agents[0].offline, w.agents[1].offline = true, true
	w.deploy("v1")
	w.wait(rollout.SilentAfter)
	w.wantStall("v1", "In staging, staging-web-1 and staging-web-2 are silent, which is more than the offline tolerance of 25%.")

	w.agents[1].offline = false
	w.converge()
	w.wantRollout("v1", "completed")
	w.wantEvent("The rollout of v1 passed staging without 1 silent machine: staging-web-1.")
	equal(w, "tolerated", strings.Join(w.status("v1").Summary.ToleratedMachines, " "), "staging-web-1")

	w.agents[0].offline = false
	w.converge()
	w.wantRunning("v1 v1 v1 v1 v1")
}

func TestAMachineThatFellSilentAfterTheOfferAlwaysGates(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-2")
	w.editEnv("staging", func(e *protocol.Environment) { e.OfflineTolerancePct = 100 })
	w.start("v1")
	w.poll(w.agents[0])
	w.agents[0].offline = true
	w.converge()
	w.wait(time.Hour)
	w.wantStall("v1", "In staging, staging-web-1 has been silent for over 10m.")
}

func TestNoToleranceClearsAnEnvironmentWhereNothingApplied(t *testing.T) {
	w := fleetOf(t, "staging-web-1")
	w.editEnv("staging", func(e *protocol.Environment) { e.OfflineTolerancePct = 100 })
	w.agents[0].offline = true
	w.start("v1")
	w.wait(time.Hour)
	w.wantStall("v1", "In staging, nothing can converge: every machine is silent or paused.")
}

func (w *world) setWindows(windows ...protocol.Window) {
	w.editEnv("prod", func(e *protocol.Environment) { e.MaintenanceWindows = windows })
}

func TestOutsideAWindowNoReleaseStartsButValuesStillArrive(t *testing.T) {
	w := fleetOf(t, "prod-web-1 prod-web-2")
	w.deploy("v1")
	w.setWindows(protocol.Window{Start: "22:00", End: "02:00"})
	w.add("prod-web-3")
	w.start("v2")
	w.rotateSecret()
	w.wantTold("stay:v1 stay:v1 keep")
	w.converge()
	w.wantStall("v2", "The rollout waits for the next maintenance window of prod, at 2026-03-02 22:00:00 UTC.")
	w.wantWhy("prod-web-1", "runs v1 and takes v2 in the next maintenance window of prod, at 2026-03-02 22:00:00 UTC.")

	w.wait(10 * time.Hour)
	w.step(w.agents[0])
	w.ask(w.agents[1])
	w.wait(4*time.Hour - time.Second)
	w.wantTold("take:v2 take:v2 take:v2")
	w.wait(time.Second)
	w.wantTold("take:v2 stay:v1 keep")
}

func TestTheLaddersClockRunsOnlyInsideWindows(t *testing.T) {
	const london, newYork = "Europe/London", "America/New_York"
	for _, c := range []struct {
		name     string
		window   protocol.Window
		start    string
		minutes  int
		wantStep string
	}{
		{"across midnight", protocol.Window{Start: "23:00", End: "01:00"}, "2026-03-02 12:00", 90, "2026-03-03 00:30"},
		{"into the next night", protocol.Window{Start: "23:00", End: "01:00"}, "2026-03-03 00:30", 60, "2026-03-03 23:30"},
		{"the day is the one it opens on", protocol.Window{Days: []string{"sun"}, Start: "23:00", End: "01:00"}, "2026-03-02 00:30", 60, "2026-03-08 23:30"},
		{"a whole day", protocol.Window{Days: []string{"Tuesday"}, Start: "00:00", End: "24:00"}, "2026-03-02 12:00", 25 * 60, "2026-03-10 01:00"},
		{"a night an hour short", protocol.Window{Start: "00:00", End: "03:00", Timezone: london}, "2026-03-28 12:00", 150, "2026-03-29 23:30"},
		{"a night an hour long", protocol.Window{Start: "00:00", End: "03:00", Timezone: london}, "2026-10-24 12:00", 210, "2026-10-25 02:30"},
		{"a start that is skipped", protocol.Window{Start: "02:30", End: "04:00", Timezone: newYork}, "2026-03-08 00:00", 10, "2026-03-08 07:10"},
		{"a window that is skipped", protocol.Window{Start: "02:00", End: "02:30", Timezone: newYork}, "2026-03-08 00:00", 10, "2026-03-09 06:10"},
		{"a window that comes twice", protocol.Window{Start: "01:00", End: "01:30", Timezone: newYork}, "2026-11-01 00:00", 40, "2026-11-01 06:10"},
		{"the end of a leap year", protocol.Window{Start: "23:00", End: "01:00", Timezone: london}, "2040-12-31 12:00", 90, "2041-01-01 00:30"},
	} {
		t.Run(c.name, func(t *testing.T) {
			const layout = "2006-01-02 15:04"
			w := fleetOf(t, "prod-web-1")
			w.now, _ = time.Parse(layout, c.start)
			w.setWindows(c.window)
			w.setLadder("web", c.minutes, 100)
			w.start("v1")
			step := *w.status("v1").Environments[0].Rings[0].NextStepAt
			equal(w, "the step", step.Format(layout), c.wantStep)
			w.restart(step.Sub(w.now) - time.Second)
			w.wantTold("keep")
			w.wait(time.Second)
			w.wantTold("take:v1")
		})
	}
}

func TestEditingWindowsDoesNotRewriteThePast(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.setWindows(protocol.Window{Start: "12:00", End: "12:20"})
	w.setLadder("web", 30, 100)
	w.start("v1")
	w.wait(5 * time.Hour)
	w.setWindows()
	w.wait(10*time.Minute - time.Second)
	w.wantTold("keep")
	w.wait(time.Second)
	w.wantTold("take:v1")
}

func TestAnApprovalThatIsSentTwiceOpensOneEnvironment(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	for _, slug := range []string{"staging", "prod"} {
		w.editEnv(slug, func(e *protocol.Environment) { e.RequiresApproval = true })
	}
	w.start("v1")
	approve := func(slug string) error { return w.fleet.Approve(w.fleet.Running(), slug, w.now) }
	w.wantRefusal(approve(""), rollout.ErrInvalid,
		"cannot approve the rollout of v1: several environments require approval, so name the one that you mean; it waits at staging")
	w.must(approve("staging"))
	w.converge()
	w.wantRefusal(approve("staging"), rollout.ErrConflict, `cannot approve the rollout of v1: it waits at prod, not at "staging"`)
	equal(w, "the shut gate", w.status("v1").Summary.Gates[0], protocol.Gate{Name: protocol.GateApproval, Reason: "The rollout needs approval to enter prod."})
}
