package trial

import (
	"fmt"
	"slices"
	"strings"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// maxErrorBytes bounds the summary of a failure.
const maxErrorBytes = 8 << 10

// stage is the next step of an attempt.
type stage int

const (
	loading stage = iota
	applying
	onProbation
	confirming
	concluding
)

// attempt is one try of the trial's work. After an interruption it starts over, with the same journal.
type attempt struct {
	stage stage
	Result
	loaded Loaded
	// restart means that the work has changed the agent itself.
	restart bool
}

func (t *transition) beginAttempt() {
	trial := t.Trial
	t.attempt, t.Waiting = &attempt{Result: Result{Work: trial.Work, StartedAt: t.now}}, nil
	if trial.Unfinished >= MaxFailures {
		t.attempt.Pass = protocol.FailedPass(trial.Work.Hostname, "agent",
			fmt.Errorf("the agent or the machine died during each of %d attempts", trial.Unfinished))
		trial.Failures += trial.Unfinished - 1
		t.fail(true)
		return
	}
	trial.Unfinished++
	t.task = Load{Work: trial.Work, Previous: t.Previous(trial.Work), First: trial.Failures == 0, NewJournal: t.Journal == nil}
}

func (t *transition) continueAttempt() {
	switch t.attempt.stage {
	case applying:
		t.beginPass()
	case onProbation:
		t.task = Probation{Work: t.Trial.Work}
	case confirming:
		t.task = Confirm{}
	case concluding:
		t.conclude()
	}
}

func (e Loaded) apply(t *transition) {
	if e.Failure != nil {
		t.attempt.Pass = *e.Failure
		t.fail(false)
		return
	}
	if len(e.Paused) > 0 {
		t.waitFor(e.Paused)
		return
	}
	t.attempt.stage, t.attempt.loaded = applying, e
}

// beginPass moves the machine to the trial's work, which the ledger says before anything changes.
func (t *transition) beginPass() {
	trial, loaded := t.Trial, t.attempt.loaded
	t.task = Apply{Work: trial.Work, Options: engine.Options{
		Journal: engine.AgentJournal, New: !t.onlyRetriesOther(), Forced: trial.Forced, Prune: t.Pruning(trial.Work),
	}}
	trial.Forced = false
	if t.Current != nil && !sameRelease(t.Current, trial.Work) {
		t.Origin = t.Current
	}
	t.moveTo(trial.Work)
	t.Restoring = false

	if t.Journal == nil {
		t.Journal = &Journal{}
	} else if t.Journal.Incomplete && t.Journal.Unknown {
		t.Journal.Changed = true // no record can say otherwise
	}
	t.Journal.Unknown, t.Journal.Confirmed = true, false
	t.Journal.Incomplete = t.Journal.Incomplete || !loaded.Undoable
	// Work that has just come shows that the source answers, even if it went down a moment later.
	if loaded.SourceAnswers || t.offer != nil && t.SourceProblem == "" {
		trial.AnsweredAt = t.now
	}
	// A retry that falls in an outage is tested all the same, and so waits for its end.
	if trial.AnsweredAt.After(t.Journal.AnsweredAt) {
		t.Journal.AnsweredAt = trial.AnsweredAt
	}
}

func (e Applied) apply(t *transition) {
	attempt := t.attempt
	attempt.Pass, attempt.restart = e.Pass, e.Restart
	t.Journal.Changed, t.Journal.Unknown = t.Journal.Changed || e.Changed, false
	// Somebody has mended the agent by hand meanwhile, or something rewrites its files as it starts.
	if e.Rewrote && t.Trial.Restarted {
		t.Trial.Restarted, t.Trial.Rewrites = false, t.Trial.Rewrites+1
	}
	switch {
	case e.Pass.CallsForUndo():
		t.fail(false)
	case e.Rewrote && t.Trial.Rewrites >= MaxFailures:
		attempt.Pass = WithFailures(e.Pass, failedUnit("agent", "its files had changed again after each of its restarts"))
		t.fail(true)
	case t.Trial.Passed != nil && e.Pass.Outcome == protocol.OutcomeConverged:
		attempt.stage = concluding // the rest was done before the restart
	default:
		attempt.stage = onProbation
	}
}

func (e Watched) apply(t *transition) {
	attempt := t.attempt
	attempt.Pass = WithFailures(attempt.Pass, e.Failed...)
	switch {
	case len(e.Failed) > 0 && !protocol.OnlyFailedBefore(e.Failed):
		t.fail(!e.Inconclusive)
	case attempt.Pass.Outcome == protocol.OutcomeFailed:
		t.stayOn(t.countFailure(false))
	case t.Journal.needsConfirming():
		attempt.stage = confirming
	default:
		attempt.stage = concluding
	}
}

// conclude ends an attempt that has passed every test, unless the agent has yet to survive it.
func (t *transition) conclude() {
	attempt, trial := t.attempt, t.Trial
	t.endAttempt()
	if attempt.restart && !trial.Restarted {
		if t.canGuard() {
			t.restartUnderGuard(attempt.Result)
			return
		}
		t.RestartOwed = true
	}
	t.emit(Finished{Result: attempt.Result, Began: true})
	if trial.Passed != nil {
		t.accept(*trial.Passed) // the pass that made the changes
	} else {
		t.accept(attempt.Result)
	}
}

// accept makes the trial's work the good one.
func (t *transition) accept(result Result) {
	t.emit(Report{result})
	if t.Reverted = t.KeepsPackages(result.Work); !t.Reverted {
		t.Remains = nil
	}
	t.Good, t.Origin, t.Trial = result.Work, nil, nil
	t.failures, t.wholeAt = 0, t.nextInterval()
	t.closeJournal()
}

func (t *transition) endAttempt() {
	if t.attempt != nil {
		t.attempt, t.Trial.Unfinished = nil, 0
	}
}

// fail ends the attempt with its failed pass, and goes back if it can.
func (t *transition) fail(latch bool) {
	if result := t.countFailure(latch); t.canGoBack() {
		t.beginUndo(&result)
	} else {
		t.stayOn(result)
	}
}

// countFailure ends the attempt, and returns the result that is still to be reported.
func (t *transition) countFailure(latch bool) Result {
	attempt := t.attempt
	t.endAttempt()
	t.emit(Finished{Result: attempt.Result, Began: Same(attempt.Work, t.Current)})
	t.RestartOwed = t.RestartOwed || attempt.restart && t.holds() // the journal that knows of it is about to go
	t.blame(FirstFailure(attempt.Pass), latch)
	return attempt.Result
}

// blame counts a failure against the trial. With latch it is the last, as a retry would repeat an outage.
func (t *transition) blame(summary string, latch bool) {
	trial := t.Trial
	trial.Failures++
	trial.Error, trial.GivenUp, trial.Passed = summary, latch, nil
	t.retryAt = t.now.Add(t.settings.Backoff(trial.Failures))
	if trial.Latched() {
		t.emit(Warn{"giving up until the work changes or the machine is unpaused", trial.Work})
	}
}

// stayOn reports a failure and leaves the machine as it is, provided that it has not been cut off.
func (t *transition) stayOn(result Result) {
	t.emit(Report{result})
	if t.holds() {
		t.closeJournal()
	} else if t.Journal != nil {
		t.Journal.ConfirmDue = t.Journal.needsConfirming()
	}
}

// WithFailures fails these units of a pass, which keep the account of what the pass did to them.
func WithFailures(pass protocol.Pass, failed ...protocol.Unit) protocol.Pass {
	if len(failed) == 0 {
		return pass
	}
	units := slices.Clone(pass.Resources)
	for _, unit := range failed {
		if i := slices.IndexFunc(units, func(u protocol.Unit) bool { return u.Ref == unit.Ref }); i >= 0 {
			units[i].State, units[i].Reason, units[i].FailedBefore = protocol.UnitFailed, unit.Reason, unit.FailedBefore
		} else {
			units = append(units, unit)
		}
	}
	pass.Resources, pass.Outcome, pass.HostState = units, protocol.OutcomeFailed, protocol.HostFailed
	return pass
}

// FirstFailure sums up a pass that has failed.
func FirstFailure(pass protocol.Pass) string {
	summary := "some resources are blocked"
	for _, unit := range slices.Backward(pass.Resources) {
		if unit.State == protocol.UnitFailed {
			summary = unit.Ref + ": " + strings.ToValidUTF8(unit.Reason[:min(len(unit.Reason), maxErrorBytes)], "")
		}
	}
	return summary
}
