package agent

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"kedge/internal/node/agent/state"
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
	if fresh {
		a.orders = orders
		a.obey()
	}
	a.readLocalPauses()
	a.noteAccept()
	a.publish()
}

// noteAccept spends GitSource.Accept once that commit has applied, and forgets it when the setting changes.
func (a *agent) noteAccept() {
	spent := ""
	if a.Git != nil {
		if good := a.ledger.Good; strings.EqualFold(a.Git.Accept, a.ledger.SpentAccept) {
			spent = a.ledger.SpentAccept
		} else if good != nil && strings.EqualFold(a.Git.Accept, good.Artifact.GitSHA) {
			spent = good.Artifact.GitSHA
		}
	}
	if spent != a.ledger.SpentAccept {
		a.ledger.SpentAccept, a.unsaved.ledger = spent, true
	}
}

func (a *agent) obey() {
	defer a.flushSoon()
	if a.ledger.SourceProblem != a.orders.problem {
		a.ledger.SourceProblem, a.unsaved.ledger = a.orders.problem, true
	}
	if !a.orders.heard {
		return
	}
	a.setServerPause(a.orders.pause)
	if a.ledger.OnFailure != a.orders.onFailure {
		a.ledger.OnFailure, a.unsaved.ledger = a.orders.onFailure, true
	}
	a.reconsider()
	if trial := a.ledger.Trial; trial != nil && !trial.Yanked && slices.Contains(a.orders.yanked, trial.Work.ReleaseUUID) {
		trial.Yanked, a.unsaved.ledger = true, true
	}
}

// reconsider brings the trial in line with the orders.
func (a *agent) reconsider() {
	// The server's idea of the release on disk can lag, and must never move the machine.
	work, current := a.orders.work, a.ledger.Current
	if work == nil || a.orders.stay && (current == nil || current.ReleaseUUID != work.ReleaseUUID) || a.overtaken() {
		a.withdraw()
	} else {
		a.offer(work)
	}
}

// overtaken reports whether the machine has moved since the revision on offer was found to descend from its own.
// The source then checks it again.
func (a *agent) overtaken() bool {
	if a.orders.base == nil || a.ledger.Current == nil {
		return false
	}
	commit := a.ledger.Current.Artifact.GitSHA
	return commit != *a.orders.base && commit != a.orders.work.Artifact.GitSHA
}

// offer makes work the trial, unless it has applied already.
func (a *agent) offer(work *protocol.Work) {
	ledger := &a.ledger
	switch {
	case ledger.Trial != nil && state.Same(work, ledger.Trial.Work):
		a.unsaved.ledger = a.unsaved.ledger || ledger.Trial.Withdrawn
		ledger.Trial.Withdrawn = false
	case state.Same(work, ledger.Current) && state.Same(work, ledger.Good):
		if ledger.Failing() {
			a.wholeAt = time.Now() // the control plane has last heard of the failure
		}
		a.unsaved.ledger = a.unsaved.ledger || ledger.Trial != nil
		ledger.Trial = nil
	default:
		ledger.Trial, a.unsaved.ledger = &state.Trial{Work: work, Stay: a.orders.stay}, true
		if a.Observe {
			a.moveTo(work)
			a.wholeAt = time.Now()
		}
	}
}

// withdraw keeps the machine on what it has. Other work is not tried again, but its failures are remembered.
func (a *agent) withdraw() {
	switch trial := a.ledger.Trial; {
	case trial == nil || trial.Withdrawn || state.Same(trial.Work, a.ledger.Current):
	case a.ledger.Failing():
		trial.Withdrawn, a.unsaved.ledger = true, true
	default:
		a.ledger.Trial, a.unsaved.ledger = nil, true
	}
}

// moveTo puts the machine on other work, whose drift nobody has looked for yet.
func (a *agent) moveTo(work *protocol.Work) {
	a.ledger.Current, a.unsaved.ledger = work, true
	a.follow(nil)
	a.drift.reset()
}

func (a *agent) setServerPause(pause *state.Pause) {
	was := a.pauses.Server
	if (was == nil) == (pause == nil) && (was == nil || was.Reason == pause.Reason) {
		return
	}
	a.pauses.Server, a.unsaved.serverPause = pause, true
	if pause != nil {
		a.Log.Info("the control plane has paused this machine", "reason", pause.Reason)
	} else {
		a.unpaused()
	}
	a.flush()
}

// readLocalPauses reports whether they have changed. A file that cannot be read may hold a pause, so it is one.
func (a *agent) readLocalPauses() bool {
	local, err := a.store.LocalPauses(time.Now())
	if err != nil {
		local.Machine, local.Unpauses = &state.Pause{Reason: err.Error()}, a.ledger.Unpauses
	}
	was := a.pauses.LocalPauses
	if reflect.DeepEqual(local, was) {
		return false
	}
	a.pauses.LocalPauses = local
	if local.Machine != nil && was.Machine == nil {
		a.Log.Info("this machine is paused", "reason", local.Machine.Reason)
	}
	if local.Machine == nil && was.Machine != nil || local.Unpauses != a.ledger.Unpauses {
		a.ledger.Unpauses = local.Unpauses
		a.unpaused()
	}
	for ref := range was.Resources {
		if _, still := local.Resources[ref]; !still {
			a.drift.recheck(ref, time.Now())
		}
	}
	a.flushSoon()
	return true
}

// unpaused clears the latch and asks for a whole pass.
func (a *agent) unpaused() {
	a.Log.Info("unpaused")
	if trial := a.ledger.Trial; trial != nil && !trial.Yanked {
		trial.Failures, trial.Unfinished = 0, 0
	}
	a.failures, a.wholeAt, a.unsaved.ledger = 0, time.Now(), true
}

func (a *agent) publish() {
	now := standing{AgentStatus: protocol.AgentStatus{
		PauseConfirmed:  a.pauses.Server != nil && !a.unsaved.serverPause && a.abandoned.Load() == 0,
		PausedResources: slices.Sorted(maps.Keys(a.pauses.Resources))[:min(len(a.pauses.Resources), maxShownPauses)],
		Observing:       a.Observe,
	}}
	now.spentAccept = a.ledger.SpentAccept
	if pause := a.pauses.Machine; pause != nil {
		now.LocalPause, now.LocalPauseReason = true, clip(pause.Reason, maxShownReasonBytes)
	}
	if current := a.ledger.Current; current != nil {
		now.ReleaseUUID, now.commit = current.ReleaseUUID, current.Artifact.GitSHA
	}
	a.inbox.publish(now)
}
