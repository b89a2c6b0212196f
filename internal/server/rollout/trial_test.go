package rollout_test

import (
	"testing"
	"time"

	"kedge/internal/protocol"
)

// sicken has a machine report, between passes, that a service keeps crashing or a Check fails.
func (w *world) sicken(a *agent) {
	failed := protocol.Unit{Ref: "Check[shop]", Action: protocol.ActionNone, State: protocol.UnitFailed}
	a.outbox = append(a.outbox, protocol.Result{
		ID: w.name("result-"), WorkID: a.enforced, Pass: protocol.NewPass(a.name, "", []protocol.Unit{failed}, false),
	})
	w.report(a)
}

func TestAHostThatFailsAfterItAppliedSpoilsTheSoakAndCountsForHalts(t *testing.T) {
	w := fleetOf(t, "staging-web-1 staging-web-2 prod-web-1")
	w.editEnv("staging", func(env *protocol.Environment) { env.SoakSeconds = 600 })
	w.deploy("v1")
	w.wait(9 * time.Minute)
	w.sicken(w.agents[0])
	w.wait(time.Hour)
	w.wantRollout("v1", "running staging")
	w.wantStates("v1", "failed applied waiting")
	w.wantWhy("staging-web-1", "is failing on v1; that changes with a fix, a change of its values or a new try.")

	// After a recovery the soak starts from nothing.
	w.drift(w.agents[0])
	w.converge()
	w.wait(9 * time.Minute)
	w.wantRollout("v1", "running staging")

	w.sicken(w.agents[0])
	w.sicken(w.agents[1])
	w.wantRollout("v1", "halted staging")
}

func TestWorkUndoneForAnOutageLeavesTheRolloutAbleToComplete(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.editRing("web", func(r *protocol.Ring) { r.MaxInFlight, r.FailureCountThreshold, r.StallTimeoutSeconds = 1, 1, 120 })
	w.deploy("v1")
	w.start("v2")
	a := w.agents[0]
	w.poll(a)

	// The machine applies v2, finds no server, and goes back to v1. It has only a pass of v1 to report.
	w.restart(5 * time.Minute)
	w.pass(a, a.good)
	w.report(a)
	w.wantStates("v2", "pending waiting")
	w.wantTold("take:v2 take:v1")
	w.converge()
	w.wantRollout("v2", "completed")
}

func TestWhySaysThatAMachineRunsOnlyWhatWorks(t *testing.T) {
	const next = "; that changes with a fix, a change of its values or a new try."
	w := fleetOf(t, "prod-web-1 prod-db-1")
	w.editRing("db", func(r *protocol.Ring) { r.OnFailure = protocol.OnFailureHold })
	web := w.agents[0]
	w.deploy("v1")

	web.sick, w.agents[1].sick = true, true
	w.rotateSecret()
	w.converge()
	w.wantWhy("prod-web-1", "runs v1 and failed on its changed values or reapply"+next)
	w.wantWhy("prod-db-1", "is failing on v1"+next)

	web.restoring = true
	w.hear(web)
	w.deploy("v2")
	w.wantWhy("prod-web-1", "is not back on v1 yet and failed on v2"+next)
	w.wantWhy("prod-db-1", "is failing on v2"+next)

	web.restoring = false
	w.hear(web)
	w.wantWhy("prod-web-1", "runs v1 and failed on v2"+next)
}
