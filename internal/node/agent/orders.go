package agent

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

// What a poll shows of local pauses, since one that is too large would be refused.
const (
	maxShownPauses      = 100
	maxShownReasonBytes = 1 << 10
)

// absorb takes in all the news and tells the source where the machine stands.
func (a *agent) absorb() {
	orders, fresh, hints := a.inbox.take()
	a.drift.hint(hints)
	for ref, times := range a.inbox.takeCrashes() {
		a.health.crashed(ref, times, time.Now())
	}
	if fresh {
		a.orders = orders
		a.step(trial.SourceChanged{Problem: orders.problem})
		if orders.heard {
			a.setServerPause(orders.pause)
			a.step(orders.Offered)
		}
		a.flushSoon()
	}
	a.readLocalPauses()
	if a.pauses.Server != nil {
		a.step(trial.Paused{})
	}
	if !a.state.Attempting() { // the server would take work that may yet fail for the release on disk
		a.publish()
	}
}

// stopped reports whether a pause is in force.
func (a *agent) stopped() bool {
	return a.pauses.Machine != nil || a.pauses.Server != nil && !a.state.MayBeCutOff()
}

func (a *agent) setServerPause(pause *state.Pause) {
	was := a.pauses.Server
	if (was == nil) == (pause == nil) && (was == nil || was.Reason == pause.Reason) {
		return
	}
	a.pauses.Server = pause
	if pause != nil {
		a.Log.Info("the control plane has paused this machine", "reason", pause.Reason)
	} else {
		a.unpaused(a.state.Unpauses)
	}
	a.flush()
}

// readLocalPauses reports whether they have changed. A file that cannot be read may hold a pause, so it is one.
func (a *agent) readLocalPauses() bool {
	local, err := a.store.LocalPauses(time.Now())
	if err != nil {
		local.Machine, local.Unpauses = &state.Pause{Reason: err.Error()}, a.state.Unpauses
	}
	was := a.pauses.LocalPauses
	if reflect.DeepEqual(local, was) {
		return false
	}
	a.pauses.LocalPauses = local
	if local.Machine != nil && was.Machine == nil {
		a.Log.Info("this machine is paused", "reason", local.Machine.Reason)
	}
	if local.Machine == nil && was.Machine != nil || local.Unpauses != a.state.Unpauses {
		a.unpaused(local.Unpauses)
	}
	for ref := range was.Resources {
		if _, still := local.Resources[ref]; !still {
			a.drift.recheck(ref, time.Now())
			a.step(trial.ResourceUnpaused{})
		}
	}
	a.flushSoon()
	return true
}

func (a *agent) unpaused(count int) {
	a.Log.Info("unpaused")
	a.step(trial.Unpaused{Count: count})
}

func (a *agent) publish() {
	now := standing{AgentStatus: protocol.AgentStatus{
		PauseConfirmed:  a.pauses.Server != nil && a.pauses.Server == a.disk.serverPause && a.lock.abandoned.Load() == 0 && a.stopped(),
		PausedResources: slices.Sorted(maps.Keys(a.pauses.Resources))[:min(len(a.pauses.Resources), maxShownPauses)],
		Observing:       a.Observe,
		Restoring:       a.state.Restoring && !a.Observe,
		Features:        []protocol.Feature{protocol.FeaturePrune},
	}}
	now.spentAccept = a.state.SpentAccept
	if pause := a.pauses.Machine; pause != nil {
		now.LocalPause, now.LocalPauseReason = true, clip(pause.Reason, maxShownReasonBytes)
	} else if waiting := a.state.Waiting; waiting != nil {
		now.LocalPause, now.LocalPauseReason = true, clip(waiting.String(), maxShownReasonBytes)
	}
	if current := a.state.Current; current != nil {
		now.ReleaseUUID, now.commit = current.ReleaseUUID, current.Artifact.GitSHA
	}
	for _, work := range a.state.Works() {
		now.OfferedAtMS = max(now.OfferedAtMS, work.OfferedAtMS)
	}
	a.inbox.publish(now)
}
