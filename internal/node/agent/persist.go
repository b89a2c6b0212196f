package agent

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

const (
	// flushDelay keeps the bookkeeping of a burst of repairs out of their way.
	flushDelay = 100 * time.Millisecond
	// maxUnsavedDrift bounds the records that wait in memory for a full disk.
	maxUnsavedDrift = 1000
)

// disk is what the state directory holds, as against memory. The agent goes on from memory while the disk
// refuses a write.
type disk struct {
	// These were stored last. Whatever differs from them is still to be stored.
	ledger      trial.Ledger
	serverPause *state.Pause
	view        *view
	// unlogged is drift for the local log, and unqueued for the control plane.
	unlogged, unqueued []protocol.DriftRecord
	// flushAt is zero when no flush is due.
	flushAt time.Time
}

// recall picks up where the last agent stopped.
func (a *agent) recall() (err error) {
	if a.disk.ledger, err = a.store.Ledger(); err != nil {
		return err
	}
	if a.pauses.Server, err = a.store.ServerPause(); err != nil {
		return err
	}
	a.disk.serverPause = a.pauses.Server
	var started trial.Started
	for _, work := range a.disk.ledger.Works() {
		if digest := work.Artifact.SHA256; !a.releases.has(digest) && !slices.Contains(started.Missing, digest) {
			a.Log.Warn("a release is missing from the state directory", "release", work.Artifact.Version)
			started.Missing = append(started.Missing, digest)
		}
	}
	a.state = trial.New(a.disk.ledger, a.settings())
	a.step(started)
	a.health.moveTo(a.state.Current)
	if a.state.Trial != nil {
		a.metrics.Update(func(m *metrics.Values) { m.Attempted = a.state.Trial.Work.Artifact })
	}
	if last, err := a.store.LastPass(); err == nil && last != nil { // the coming pass replaces a damaged one
		a.view = newView(*last)
		a.disk.view = a.view
		for _, ref := range last.Crashing {
			a.health.crashed(ref, fightCrashes, time.Now())
		}
		a.drift.reopen(last.Resources, a.store.Drift)
		a.metrics.Recall(last.Outcome, last.StartedAt, last.FinishedAt)
	}
	a.flushSoon()
	return a.releases.clearLeftovers()
}

// save writes value unless it is stored already.
func save[T any](stored *T, value T, write func(T) error) error {
	if !reflect.DeepEqual(*stored, value) {
		if err := write(value); err != nil {
			return err
		}
	}
	*stored = value
	return nil
}

func (a *agent) saveLedger() {
	if err := save(&a.disk.ledger, a.state.Ledger, a.store.SaveLedger); err != nil {
		a.Log.Error("going on from memory", "error", err)
		a.flushSoon()
	}
}

func (a *agent) flushSoon() {
	if at := time.Now().Add(flushDelay); a.disk.flushAt.IsZero() || at.Before(a.disk.flushAt) {
		a.disk.flushAt = at
	}
}

// flush saves all that is unsaved, and cleans up.
func (a *agent) flush() {
	u := &a.disk
	pauseErr := save(&u.serverPause, a.pauses.Server, a.store.SaveServerPause)
	ledgerErr := save(&u.ledger, a.state.Ledger, a.store.SaveLedger)
	viewErr := save(&u.view, a.view, func(v *view) error { return a.store.SaveLastPass(v.LastPass) })
	failure := errors.Join(pauseErr, ledgerErr, viewErr)
	if len(u.unlogged) > 0 {
		if err := a.store.AppendDrift(u.unlogged); err != nil {
			u.unlogged, failure = u.unlogged[max(len(u.unlogged)-maxUnsavedDrift, 0):], errors.Join(failure, err)
		} else {
			u.unlogged = nil
		}
	}
	a.queueDrift()
	if ledgerErr == nil { // or else the ledger on disk may name a release that the one in memory does not
		failure = errors.Join(failure, a.releases.prune(a.neededReleases))
	}
	failure = errors.Join(failure, a.exportMetrics())

	u.flushAt = time.Time{}
	if failure != nil {
		a.Log.Error("going on from memory", "error", failure)
		u.flushAt = time.Now().Add(a.backoff(trial.MaxFailures))
	}
	a.drift.forgetQuiet(time.Now())
	if a.trimmer != nil {
		a.trimmer.Reset(trimAfter)
	}
}

func (a *agent) neededReleases() []string {
	orders := a.inbox.peek()
	var needed []string
	works := append(a.state.Works(), orders.Work)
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
		m.HostState, m.Resources = state.HostState(a.state.Ledger, nil), map[protocol.UnitState]int{}
		if a.view != nil {
			m.HostState, m.RebootRequired = state.HostState(a.state.Ledger, &a.view.LastPass), a.view.reboot
			for _, unit := range a.view.Resources {
				m.Resources[unit.State]++
			}
		}
		m.RebootRequired = m.RebootRequired || a.machine.WantsReboot()
		m.Observing, m.Paused, m.SourceUp = a.Observe, a.pauses.Stopped() != nil, a.state.SourceProblem == ""
		m.Failures, m.Latched = a.state.Failures(), a.state.Trial != nil && a.state.Trial.Latched()
		applied := a.state.Good // and not work that failed with no revert
		if a.Observe {
			applied = a.state.Current
		}
		if m.Restoring = a.state.Restoring && !a.Observe; m.Restoring {
			m.Applied, applied = protocol.Artifact{}, nil
		}
		if applied != nil {
			m.Applied = applied.Artifact
		}
		if a.view != nil && trial.Same(applied, a.state.Current) {
			m.Manifest = a.view.Digest
		}
		m.Fights = a.drift.fights(time.Now())
	})
	if a.MetricsTextfile == "" {
		return nil
	}
	return a.metrics.WriteFile(a.MetricsTextfile)
}
