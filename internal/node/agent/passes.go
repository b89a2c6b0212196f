package agent

import (
	"context"
	"fmt"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// attempt tries the work on offer.
func (a *agent) attempt(ctx context.Context) error {
	trial, started := a.ledger.Trial, time.Now()
	work := trial.Work
	// A release that was yanked before its first pass could end is not finished off.
	if good := a.ledger.Good; trial.Yanked && good != nil && good.ReleaseUUID != work.ReleaseUUID && a.revert() {
		a.ledger.Trial = nil
		a.saveLedger()
		return nil
	}
	a.metrics.Update(func(m *metrics.Values) { m.Attempted = work.Artifact })
	var pass protocol.Pass
	if trial.Unfinished >= state.MaxFailures {
		trial.Failures = state.MaxFailures - 1
		pass = protocol.FailedPass(work.Hostname, "agent",
			fmt.Errorf("the agent or the machine died during each of %d attempts", trial.Unfinished))
	} else {
		var err error
		if pass, err = a.apply(ctx, trial); err != nil {
			return err
		}
	}
	a.finish(work, pass, started)
	a.report(work, pass, started)
	if pass.Outcome == protocol.OutcomeFailed {
		a.fail(trial, pass)
	} else {
		a.drift.dropSettled(pass.Resources)
		a.ledger.Reverted = a.reverted(work)
		a.ledger.Good, a.ledger.Trial, a.ledger.Restoring = work, nil, false
		a.failures, a.wholeAt = 0, time.Now().Add(jitter(a.Interval))
	}
	a.saveLedger()
	return nil
}

// apply moves the machine to the trial's work, and says so on disk before anything changes.
func (a *agent) apply(ctx context.Context, trial *state.Trial) (protocol.Pass, error) {
	program, failed, err := a.load(ctx, trial.Work)
	if program == nil {
		if err == nil && trial.Failures == 0 {
			a.metrics.Refuse(metrics.RefusedInvalid)
		}
		return failed, err
	}
	a.moveTo(trial.Work)
	trial.Unfinished++
	a.saveLedger()
	a.follow(program)
	pass, err := a.run(ctx, trial.Work, program, engine.Options{})
	trial.Unfinished, a.unsaved.ledger = 0, true
	if err != nil || pass.Outcome == protocol.OutcomeFailed {
		a.follow(nil)
	}
	return pass, err
}

// fail counts a failed attempt.
func (a *agent) fail(trial *state.Trial, pass protocol.Pass) {
	trial.Failures++
	trial.Error = firstFailure(pass)
	a.trialAt = time.Now().Add(a.backoff(trial.Failures))
	if trial.Latched() {
		a.Log.Error("giving up until the work changes or the machine is unpaused", "release", trial.Work.Artifact.Version)
	}
	a.revert()
}

// revert turns the machine back to the last good work, unless there is none or the ring says to hold.
func (a *agent) revert() bool {
	ledger := &a.ledger
	if ledger.Good == nil || ledger.OnFailure == protocol.OnFailureHold || state.Same(ledger.Current, ledger.Good) {
		return false
	}
	a.Log.Warn("reverting", "release", ledger.Good.Artifact.Version)
	a.moveTo(ledger.Good)
	ledger.Reverted, ledger.Restoring, a.wholeAt = true, true, time.Now()
	a.reconsider()
	return true
}

// maintain makes a whole pass of the work that the machine is on: at start, on the timer, and to revert.
func (a *agent) maintain(ctx context.Context) error {
	work, started := a.ledger.Current, time.Now()
	program, pass, err := a.load(ctx, work)
	if program != nil {
		a.follow(program)
		pass, err = a.run(ctx, work, program, engine.Options{Plan: a.Observe})
	}
	if err != nil {
		return err
	}
	a.finish(work, pass, started)
	if a.ledger.Restoring && !a.Observe {
		a.ledger.Restoring = false
		a.saveLedger()
		if a.ledger.Failing() {
			a.trialAt = time.Now().Add(a.backoff(a.ledger.Trial.Failures))
		}
	} else if program != nil {
		a.record(a.drift.sawAll(pass.Resources, time.Now()))
	}
	if !a.masksFailure() {
		a.report(work, withoutQuietUnits(pass), started)
	}

	a.wholeAt = time.Now().Add(jitter(a.Interval))
	if pass.Outcome != protocol.OutcomeFailed {
		a.failures = 0
	} else if a.failures++; a.failures < state.MaxFailures {
		a.wholeAt = time.Now().Add(a.backoff(a.failures))
	}
	return nil
}

// masksFailure reports whether a result for the current work would follow, and so hide, a standing failure.
func (a *agent) masksFailure() bool { return a.ledger.Failing() && !a.Observe }

// preview plans somebody else's release. Nothing of it reaches the ledger, the last pass or the metrics.
func (a *agent) preview(ctx context.Context) error {
	order := a.orders.preview
	program, pass, err := a.load(ctx, &order.Work)
	if program != nil {
		pass, err = a.run(ctx, &order.Work, program, engine.Options{Plan: true, NoExecution: !order.AllowExecution})
	}
	if err != nil {
		return err
	}
	a.inbox.answerPreview(protocol.PreviewAnswer{UUID: order.UUID, Units: outgoing(notable(pass.Resources), previewDiffBytes)})
	return nil
}

// finish takes note of a whole pass.
func (a *agent) finish(work *protocol.Work, pass protocol.Pass, started time.Time) {
	now := time.Now()
	if state.Same(work, a.ledger.Current) {
		a.view = newView(state.LastPass{Pass: pass, StartedAt: started, FinishedAt: now})
		a.unsaved.view = true
	}
	a.metrics.Pass(pass.Outcome, started, now)
	log := a.Log.With("release", work.Artifact.Version, "took", now.Sub(started).Round(time.Millisecond))
	if pass.Outcome == protocol.OutcomeFailed {
		log.Error("the pass failed", "error", firstFailure(pass))
	} else {
		log.Info("the pass finished", "outcome", pass.Outcome, "state", pass.HostState)
	}
}

func firstFailure(pass protocol.Pass) string {
	for _, unit := range pass.Resources {
		if unit.State == protocol.UnitFailed {
			return unit.Ref + ": " + clip(unit.Reason, maxReasonBytes)
		}
	}
	return "some resources are blocked"
}
