package rollout_test

import (
	"strconv"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func result(work protocol.WorkID, state protocol.UnitState) protocol.Result {
	return protocol.Result{ID: "result", WorkID: work, Pass: protocol.NewPass("", "", []protocol.Unit{{State: state}}, false)}
}

func (w *world) record(hostname string, result protocol.Result) bool {
	defer w.commit()
	return w.fleet.Record(hostname, result, w.now)
}

func TestOnlyAResultForOfferedWorkCounts(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.start("v1")
	unsent := w.fleet.Assign("prod-web-1", w.now)
	equal(w, "NeedsOffer", unsent.NeedsOffer, true)
	equal(w, "gates before the offer", w.record("prod-web-1", result(unsent.Work, protocol.UnitConverged)), false)

	work := w.ask(w.agents[0]).Work
	for _, other := range []protocol.WorkID{
		{}, {ReleaseUUID: "v9", ValuesHash: work.ValuesHash}, {ReleaseUUID: "v1", ValuesHash: "other"},
		{ReleaseUUID: "v1", ValuesHash: work.ValuesHash, Generation: 1},
	} {
		equal(w, "gates", w.record("prod-web-1", result(other, protocol.UnitConverged)), false)
	}
	w.wantStates("v1", "pending")
	w.record("prod-web-1", protocol.Result{WorkID: work})
	w.wantStates("v1", "failed")

	equal(w, "a degraded pass gates", w.record("prod-web-1", result(work, protocol.UnitSkipped)), true)
	w.wantRollout("v1", "completed")
	equal(w, "host state", w.row("v1", "prod-web-1").HostState, protocol.HostDegraded)
}

func TestSuccessWithOldValuesIsNotApplied(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	a := w.agents[0]
	w.start("v1")
	w.poll(a)
	w.run(a)
	w.rotateSecret()
	w.report(a)
	w.wantStates("v1", "pending waiting")
	w.step(a)
	w.wantRollout("v1", "running prod")
}

func TestValuesThatChangeBackAreNewWork(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	a := w.agents[0]
	w.deploy("v1")
	first := a.enforced
	w.editValues(a.name, func(a *agent) { a.values = 1 })
	w.ask(a)
	w.editValues(a.name, func(a *agent) { a.values = 0 })
	w.poll(a)
	w.record(a.name, result(first, protocol.UnitConverged))
	w.wantStates("v1", "pending")
	w.converge()
	w.wantStates("v1", "applied")
}

func TestAGreenDriftRunAfterARevertDoesNotClearTheFailure(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	a := w.agents[0]
	w.deploy("v1")
	w.breakOn("v2", "web")
	w.deploy("v2")
	equal(w, "the green run gates", w.record(a.name, result(a.enforced, protocol.UnitConverged)), false)
	w.wantRunning("v1")
	w.wantStates("v2", "failed")
}

func TestNewAndLongOfflineMachinesCatchUp(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	for _, version := range []string{"v1", "v2", "v3"} {
		w.deploy(version)
	}
	w.yank("v3")
	w.start("v4")
	w.add("prod-web-2")
	w.wantTold("take:v4 stay:v3 take:v2")

	// The answer was lost, so the credential must come again.
	w.ask(w.agent("prod-web-2"))
	w.wantTold("take:v4 stay:v3 take:v2")
}

func TestNeitherAHaltNorALateReportMovesAMachineBackward(t *testing.T) {
	w := fleetOf(t, "prod-web-1 prod-web-2")
	a := w.agents[0]
	w.deploy("v1")
	old := a.enforced
	w.start("v2")
	w.step(a)
	w.end(w.fleet.Halt, "v2", "")
	w.wantTold("stay:v2 take:v1")
	w.record(a.name, result(old, protocol.UnitConverged))
	w.wantTold("stay:v2 take:v1")
}

func TestRotationGoesOnForAYankedRelease(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	a := w.agents[0]
	w.deploy("v1")
	w.yank("v1")
	w.rotateSecret()
	w.wantTold("stay:v1")
	w.converge()
	equal(w, "values on disk", a.enforced.ValuesHash, w.hash(a))

	w.editValues(a.name, func(a *agent) { a.missingSecret = true })
	w.wantTold("keep")
	w.wantWhy(a.name, `runs v1 (yanked) and keeps its old values until the new ones render: there is no secret "db_password".`)
}

func TestAMovedMachineGetsValuesOnlyWithAnAdmittedRelease(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-2 prod-web-1")
	w.deploy("v1")
	w.start("v2")
	w.step(w.agents[0])
	w.move("staging-web-1", "prod", "web")
	w.wantTold("keep take:v2 take:v1")
	w.wantWhy("staging-web-1", "runs v2 with its old values, because that release was never admitted to prod; "+
		"v2 is still in staging, and can reach it once it is promoted to prod.")
	w.converge()
	w.wantTold("take:v2 take:v2 take:v2")
}

func TestAMachineCannotClaimItsWayToAnotherReleasesValues(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.deploy("v1")
	w.yank("v1")
	w.add("prod-web-2")
	w.fleet.Heard("prod-web-2", protocol.AgentStatus{ReleaseUUID: "v1"}, w.now)
	w.wantTold("stay:v1 keep")
}

func TestAReapplyWorksAtEachScopeWithoutARolloutAndRewritesNoOtherMachine(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1 prod-db-1")
	w.deploy("v1")
	wantGenerations := func(want string) {
		t.Helper()
		w.commit()
		w.converge()
		w.each("generations", want, func(a *agent) string { return strconv.FormatInt(a.enforced.Generation, 10) })
	}
	equal(w, "machines in web", len(w.fleet.ReapplyRing("web")), 2)
	equal(w, "machines in prod", len(w.fleet.ReapplyEnvironment("prod")), 2)
	w.fleet.Advance(w.now)
	equal(w, "rows to store", len(w.fleet.Drain().Machines), 0)
	wantGenerations("1 2 1")
	w.fleet.ReapplyMachine("prod-db-1")
	wantGenerations("1 2 2")

	w.move("prod-web-1", "staging", "db")
	w.add("prod-web-2")
	wantGenerations("1 2 2 0")
	equal(w, "running", w.fleet.Running(), "")
}

func TestEphemeralMachinesRetireAfterTenSilentMinutesOfUptime(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-auto1 prod-web-1")
	auto := w.agent("staging-web-auto1")
	auto.offline = true
	w.deploy("v1")
	w.restart(time.Hour)
	w.wait(rollout.SilentAfter - time.Second)
	w.wantRollout("v1", "running staging")

	w.wait(time.Second)
	w.wantEvent("staging-web-auto1 is ephemeral and has gone silent, so it was retired.")
	w.wantStates("v1", "applied - pending")
	w.wantWhy(auto.name, "runs no release and was retired when it went silent; it rejoins if it comes back.")

	auto.offline = false
	w.converge()
	w.wantStates("v1", "applied applied applied")
}

func TestAnEphemeralMachineThatTheReleaseMayHaveKilledGatesItButNotTheFix(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-auto1 staging-web-auto2")
	w.breakOn("v1", "auto2")
	w.start("v1")
	w.poll(w.agents[1])
	w.agents[1].offline = true
	w.converge()
	w.agents[2].offline = true
	w.wait(time.Hour)
	w.wantStates("v1", "applied pending failed")

	w.end(w.fleet.Halt, "v1", "")
	w.wantStates("v1", "applied - failed")
	w.deploy("v2")
	w.wantRollout("v2", "completed")
}

func TestADeletedMachineIsToldNothing(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.start("v1")
	work := w.ask(w.agents[0]).Work
	w.leave("prod-web-1")
	equal(w, "assigned", w.fleet.Assign("prod-web-1", w.now).Action, rollout.Keep)
	equal(w, "offered", w.fleet.Offer("prod-web-1", w.now).Action, rollout.Keep)
	equal(w, "gates", w.record("prod-web-1", result(work, protocol.UnitConverged)), false)
	w.wantRollout("v1", "running prod")
}

func TestANewcomerWhoseFirstReleaseWasYankedIsNotSentBack(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.deploy("v1")
	w.start("v2")
	w.add("prod-web-2")
	w.poll(w.agent("prod-web-2"))
	w.yank("v2")
	w.wantWhy("prod-web-2", "runs no release because it was offered v2, and is never sent back to v1; that changes with the next rollout.")
}
