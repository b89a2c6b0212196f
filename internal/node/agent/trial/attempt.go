package trial

import (
	"fmt"
	"strings"
	"time"

	"kedge/internal/protocol"
)

// maxErrorBytes bounds the summary of a failure.
const maxErrorBytes = 8 << 10

// attempt is one try of the trial's work. After an interruption it starts over.
type attempt struct {
	startedAt time.Time
}

func (t *transition) beginAttempt() {
	trial := t.Trial
	// A release that was yanked before its first pass could end is not finished off.
	if trial.Yanked && !sameRelease(trial.Work, t.Good) && t.revert() {
		t.Trial = nil
		return
	}
	t.attempt = &attempt{startedAt: t.now}
	if trial.Unfinished < MaxFailures {
		t.task = Load{Work: trial.Work, First: trial.Failures == 0}
		return
	}
	trial.Failures = MaxFailures - 1
	t.endAttempt(protocol.FailedPass(trial.Work.Hostname, "agent",
		fmt.Errorf("the agent or the machine died during each of %d attempts", trial.Unfinished)))
}

func (e Loaded) apply(t *transition) {
	if e.Failure != nil {
		t.endAttempt(*e.Failure)
	}
}

// continueAttempt moves the machine to the trial's work, which the ledger says before anything changes.
func (t *transition) continueAttempt() {
	t.moveTo(t.Trial.Work)
	t.Trial.Unfinished++
	t.task = Apply{Work: t.Trial.Work}
}

func (e Applied) apply(t *transition) {
	t.Trial.Unfinished = 0
	t.endAttempt(e.Pass)
}

func (Interrupted) apply(t *transition) {
	if t.attempt != nil {
		t.attempt, t.Trial.Unfinished = nil, 0
	}
}

func (t *transition) endAttempt(pass protocol.Pass) {
	trial := t.Trial
	result := Result{Work: trial.Work, Pass: pass, StartedAt: t.attempt.startedAt}
	t.attempt = nil
	t.emit(Finished{Result: result, Began: Same(trial.Work, t.Current)})
	t.emit(Report{result})
	if pass.Outcome != protocol.OutcomeFailed {
		t.Reverted = t.KeepsPackages(trial.Work)
		t.Good, t.Trial, t.Restoring = trial.Work, nil, false
		t.failures, t.wholeAt = 0, t.nextInterval()
		return
	}
	trial.Failures++
	trial.Error = FirstFailure(pass)
	t.retryAt = t.now.Add(t.settings.Backoff(trial.Failures))
	if trial.Latched() {
		t.emit(Warn{"giving up until the work changes or the machine is unpaused", trial.Work})
	}
	t.revert()
}

// revert turns the machine back to the last good work, unless there is none or the ring says to hold.
func (t *transition) revert() bool {
	if t.Good == nil || t.OnFailure == protocol.OnFailureHold || Same(t.Current, t.Good) {
		return false
	}
	t.emit(Warn{"reverting", t.Good})
	t.moveTo(t.Good)
	t.Reverted, t.Restoring, t.wholeAt = true, true, t.now
	return true
}

// FirstFailure sums up a pass that has failed.
func FirstFailure(pass protocol.Pass) string {
	for _, unit := range pass.Resources {
		if unit.State == protocol.UnitFailed {
			return unit.Ref + ": " + strings.ToValidUTF8(unit.Reason[:min(len(unit.Reason), maxErrorBytes)], "")
		}
	}
	return "some resources are blocked"
}
