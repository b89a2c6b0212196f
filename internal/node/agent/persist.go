package agent

import (
	"errors"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/state"
	"kedge/internal/protocol"
)

const (
	// flushDelay keeps the bookkeeping of a burst of repairs out of their way.
	flushDelay = 100 * time.Millisecond
	// maxUnsavedDrift bounds the records that wait in memory for a full disk.
	maxUnsavedDrift = 1000
)

// unsaved is what has changed only in memory. The agent goes on from there while the disk refuses it.
type unsaved struct {
	ledger, serverPause, view bool
	// unlogged is drift for the local log, and unqueued for the control plane.
	unlogged, unqueued []protocol.DriftRecord
}

// recall picks up where the last agent stopped.
func (a *agent) recall() (err error) {
	if a.ledger, err = a.store.Ledger(); err != nil {
		return err
	}
	if a.pauses.Server, err = a.store.ServerPause(); err != nil {
		return err
	}
	ledger := &a.ledger
	if a.Observe && !ledger.Observing {
		ledger.Enforced = ledger.Current
	} else if !a.Observe && ledger.Observing {
		ledger.Current, ledger.Enforced = ledger.Enforced, nil
	}
	for _, work := range []**protocol.Work{&ledger.Good, &ledger.Current} {
		if *work != nil && !a.releases.has((*work).Artifact.SHA256) {
			a.Log.Warn("a release is missing from the state directory", "release", (*work).Artifact.Version)
			*work = nil
		}
	}
	if trial := ledger.Trial; trial != nil && !a.releases.has(trial.Work.Artifact.SHA256) {
		ledger.Trial = nil
	}
	a.withdraw() // work that the machine is not on may have been halted since, so it waits for the source's word
	if ledger.Trial != nil {
		a.metrics.Update(func(m *metrics.Values) { m.Attempted = ledger.Trial.Work.Artifact })
	}
	ledger.Observing, a.unsaved.ledger = a.Observe, true
	a.wholeAt = time.Now()
	if last, err := a.store.LastPass(); err == nil && last != nil { // the coming pass replaces a damaged one
		a.view = newView(*last)
		a.drift.reopen(last.Resources, a.store.Drift)
		a.metrics.Recall(last.Outcome, last.StartedAt, last.FinishedAt)
	}
	a.flushSoon()
	return a.releases.clearLeftovers()
}

func (a *agent) saveLedger() {
	err := a.store.SaveLedger(a.ledger)
	if a.unsaved.ledger = err != nil; err != nil {
		a.Log.Error("going on from memory", "error", err)
	}
}

func (a *agent) flushSoon() {
	if at := time.Now().Add(flushDelay); a.flushAt.IsZero() || at.Before(a.flushAt) {
		a.flushAt = at
	}
}

// flush saves all that is unsaved, and cleans up.
func (a *agent) flush() {
	var failure error
	save := func(needed *bool, write func() error) {
		if *needed {
			err := write()
			*needed, failure = err != nil, errors.Join(failure, err)
		}
	}
	u := &a.unsaved
	save(&u.serverPause, func() error { return a.store.SaveServerPause(a.pauses.Server) })
	save(&u.ledger, func() error { return a.store.SaveLedger(a.ledger) })
	save(&u.view, func() error { return a.store.SaveLastPass(a.view.LastPass) })
	if len(u.unlogged) > 0 {
		if err := a.store.AppendDrift(u.unlogged); err != nil {
			u.unlogged, failure = u.unlogged[max(len(u.unlogged)-maxUnsavedDrift, 0):], errors.Join(failure, err)
		} else {
			u.unlogged = nil
		}
	}
	a.queueDrift()
	if !u.ledger { // or else the ledger on disk may name a release that the one in memory does not
		failure = errors.Join(failure, a.releases.prune(a.neededReleases))
	}
	failure = errors.Join(failure, a.exportMetrics())

	a.flushAt = time.Time{}
	if failure != nil {
		a.Log.Error("going on from memory", "error", failure)
		a.flushAt = time.Now().Add(a.backoff(state.MaxFailures))
	}
	a.drift.forgetQuiet(time.Now())
	if a.trimmer != nil {
		a.trimmer.Reset(trimAfter)
	}
}

func (a *agent) neededReleases() []string {
	orders := a.inbox.peek()
	var needed []string
	works := append(a.ledger.Works(), orders.work)
	if orders.preview != nil {
		works = append(works, &orders.preview.Work)
	}
	for _, work := range works {
		if work != nil {
			needed = append(needed, work.Artifact.SHA256)
		}
	}
	return needed
}

func (a *agent) exportMetrics() error {
	a.metrics.Update(func(m *metrics.Values) {
		m.HostState, m.Resources = a.ledger.HostState(nil), map[protocol.UnitState]int{}
		if a.view != nil {
			m.HostState, m.RebootRequired = a.ledger.HostState(&a.view.LastPass), a.view.reboot
			for _, unit := range a.view.Resources {
				m.Resources[unit.State]++
			}
		}
		m.RebootRequired = m.RebootRequired || a.machine.WantsReboot()
		m.Observing, m.Paused, m.SourceUp = a.Observe, a.pauses.Stopped() != nil, a.ledger.SourceProblem == ""
		m.Failures, m.Latched = a.failures, false
		if trial := a.ledger.Trial; trial != nil {
			m.Failures, m.Latched = max(m.Failures, trial.Failures), trial.Latched()
		}
		applied := a.ledger.Good // and not work that failed with no revert
		if a.Observe {
			applied = a.ledger.Current
		}
		if applied != nil {
			m.Applied = applied.Artifact
		}
		if a.view != nil && state.Same(applied, a.ledger.Current) {
			m.Manifest = a.view.Digest
		}
		m.Fights = a.drift.fights(time.Now())
	})
	if a.MetricsTextfile == "" {
		return nil
	}
	return a.metrics.WriteFile(a.MetricsTextfile)
}
