package rollout_test

import (
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// agent models a machine. Polling, running and reporting are separate steps, so anything can come between.
type agent struct {
	name, env, ring   string
	ephemeral, paused bool
	values            int
	missingSecret     bool

	offline, observing, localPause bool
	// sick makes every pass fail.
	sick bool
	// givesUp makes it say that it has latched, whenever new work fails.
	givesUp bool
	// restoring is set by hand, for a revert that is not over.
	restoring bool

	// told is the last work that it accepted, todo whether it has yet to run it, and good its last success.
	told, good protocol.WorkID
	todo       bool
	hold       bool
	toldPause  bool
	// enforced is the work on disk.
	enforced protocol.WorkID
	outbox   []protocol.Result

	// heard is what the server has of its status.
	heard   protocol.AgentStatus
	heardAt time.Time
}

func (a *agent) status() protocol.AgentStatus {
	return protocol.AgentStatus{
		ReleaseUUID: a.enforced.ReleaseUUID, Restoring: a.restoring, LocalPause: a.localPause, Observing: a.observing,
		Features: []protocol.Feature{protocol.FeaturePrune},
	}
}

func (w *world) hear(a *agent) {
	a.heard, a.heardAt = a.status(), w.now
	w.fleet.Heard(a.name, a.heard, w.now)
}

// ask polls as the server would answer, and loses the answer.
func (w *world) ask(a *agent) rollout.Decision {
	status := a.status()
	if status.ReleaseUUID != a.heard.ReleaseUUID || status.LocalPause != a.heard.LocalPause ||
		status.Observing != a.heard.Observing || w.now.Sub(a.heardAt) > 3*time.Minute || w.machines[a.name].Disconnected {
		w.hear(a)
		w.commit()
	}
	decision := w.fleet.Assign(a.name, w.now)
	if !decision.NeedsOffer {
		w.watch.sent(a, decision)
		return decision
	}
	decision, a.heardAt = w.fleet.Offer(a.name, w.now), w.now
	w.watch.sent(a, decision)
	w.commit()
	return decision
}

func (w *world) poll(a *agent) {
	d := w.ask(a)
	a.toldPause, a.hold = d.Pause.ConfigPaused, d.OnFailure == protocol.OnFailureHold || d.NoRevert
	if slices.Contains(d.Yanked, a.told.ReleaseUUID) && a.told.ReleaseUUID != a.enforced.ReleaseUUID {
		a.todo = false
	}
	switch {
	case d.Action == rollout.Keep, d.Work == a.told:
	case d.Action == rollout.Take:
		a.told, a.todo = d.Work, true
	case d.Work.ReleaseUUID == a.enforced.ReleaseUUID:
		a.told, a.todo = d.Work, d.Work != a.enforced
	}
}

// run applies new work, if there is any.
func (w *world) run(a *agent) {
	if a.todo && !a.toldPause && !a.localPause {
		a.todo = false
		w.pass(a, a.told)
	}
}

// drift runs what is on disk again.
func (w *world) drift(a *agent) {
	if a.enforced.ReleaseUUID != "" && !a.todo && !a.toldPause && !a.localPause {
		w.pass(a, a.enforced)
	}
}

// flap fails a drift run and recovers with the next, both in one report.
func (w *world) flap(a *agent) {
	for _, a.sick = range []bool{true, false} {
		w.drift(a)
	}
	w.step(a)
}

func (w *world) pass(a *agent, work protocol.WorkID) {
	result := protocol.Result{
		ID: w.name("result-"), WorkID: work, Observed: a.observing,
		Pass: protocol.Pass{Outcome: protocol.OutcomeChanged, HostState: protocol.HostConverged},
	}
	switch breaks := w.breaks[work.ReleaseUUID]; {
	case a.observing:
		result.Pass = protocol.Pass{Outcome: protocol.OutcomeDrifted, HostState: protocol.HostDrifted}
	case a.sick || w.spoils(a, work) || breaks != nil && breaks(a):
		result.Pass = protocol.Pass{Outcome: protocol.OutcomeFailed, HostState: protocol.HostFailed}
		result.Latched = a.givesUp && work != a.good
		if a.enforced = work; !a.hold && a.good.ReleaseUUID != "" && (a.good.ReleaseUUID != work.ReleaseUUID || w.documents != nil) {
			a.enforced = a.good
		}
	default:
		a.enforced, a.good = work, work
	}
	a.outbox = append(a.outbox, result)
}

func (w *world) report(a *agent) bool {
	if len(a.outbox) == 0 {
		return false
	}
	for _, result := range a.outbox {
		w.fleet.Record(a.name, result, w.now)
		w.watch.reported(a, result)
	}
	a.outbox = nil
	w.commit()
	return true
}

// step is one round of an agent that is online. It reports whether the agent did anything.
func (w *world) step(a *agent) bool {
	if a.offline {
		return false
	}
	reported := w.report(a)
	w.poll(a)
	w.run(a)
	return w.report(a) || reported
}

// converge lets the agents work until none has anything to do. No time passes.
func (w *world) converge() {
	for range 500 {
		busy, events := false, len(w.events)
		for _, a := range w.agents {
			heard := a.heardAt
			busy = w.step(a) || busy || !heard.Equal(a.heardAt)
		}
		for _, a := range w.agents {
			busy = busy || !a.offline && w.machines[a.name].Slot != nil && !w.machines[a.name].Slot.Started
		}
		if !busy && events == len(w.events) {
			return
		}
	}
	w.tb.Fatal("the agents never come to rest")
}
