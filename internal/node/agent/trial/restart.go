package trial

import (
	"time"

	"kedge/internal/protocol"
)

// Guard stands from the moment that work restarts the agent until the new agent has reached its source.
// Meanwhile the previous program watches from outside, and the agent makes no pass.
// That program reads this, so it is a stored format in both directions.
type Guard struct {
	// Since tells one guard from the next.
	Since time.Time `json:"since"`
	// Running means that a new agent has started, and has not been told to stop.
	Running bool `json:"running,omitempty"`
	// Died means that one has ended without being told to.
	Died bool `json:"died,omitempty"`
	// Stopped means that the last agent was told to stop, perhaps by somebody who wants it to stay so.
	Stopped bool `json:"stopped,omitempty"`
}

func (s State) canGuard() bool { return s.settings.Supervised && !s.holds() }

func (t *transition) restartUnderGuard(passed Result) {
	t.Trial.Passed, t.Trial.Restarted, t.Trial.ChangesAgent = t.storable(passed), true, true
	t.Guard, t.guardAt = &Guard{Since: t.now}, t.guardDeadline()
	t.task = Restart{Guarded: true}
}

// guardDeadline is when the agent gives up by itself, in case no guard is running.
func (t *transition) guardDeadline() time.Time { return t.now.Add(3 * t.settings.ConfirmTimeout) }

func (e Restarting) apply(t *transition) {
	if e.Error != "" && t.Guard != nil {
		t.Trial.Restarted = false
		t.failAgent("the agent cannot be restarted: " + e.Error)
	}
}

// resumeGuard is for a process that has just started.
func (t *transition) resumeGuard() {
	guard := t.Guard
	guard.Died, guard.Running, guard.Stopped = guard.Died || guard.Running, true, false
	t.guardAt, t.Journal.Restarted = t.guardDeadline(), true
	if t.Trial == nil || t.Journal.AnsweredAt.IsZero() {
		t.liftGuard() // to have started is all that can be asked
	}
}

// liftGuard lets the trial go on, with a pass that shows that the new agent can make one.
func (t *transition) liftGuard() {
	t.Guard = nil
	if t.Observing && t.Trial != nil && t.Trial.Passed != nil {
		t.accept(*t.Trial.Passed) // the work itself has told the agent to make no more
		t.wholeAt = t.now
	}
}

func (e Stopping) apply(t *transition) {
	switch trial := t.Trial; {
	case t.Guard != nil:
		t.Guard.Stopped, t.Guard.Running = t.Guard.Stopped || t.Guard.Running, false
	case e.SelfChanged && t.canGuard() && t.Journal != nil && t.Reversal == nil && !t.Observing &&
		trial != nil && !trial.Restarted && trial.CutOff == nil && Same(trial.Work, t.Current):
		// A package restarts its service in mid-pass, which looks like any other stop.
		t.Guard = &Guard{Since: t.now, Stopped: true}
		t.task = StartGuard{}
	}
}

func (e GuardExpired) apply(t *transition) {
	if t.Guard == nil {
		return
	}
	if !e.Healthy {
		t.failAgent("the agent did not come back after this work had changed it" + e.Detail)
		return
	}
	t.Guard = nil
	t.cutOff(t.lastResult(), Confirmed{Error: "the restarted agent did not reach it"})
	if t.Reversal != nil {
		t.Reversal.Downgrade = true
	}
}

func (t *transition) failAgent(reason string) {
	result, unit := t.lastResult(), failedUnit("agent", reason)
	result.Pass = WithFailures(result.Pass, unit)
	t.Guard = nil
	t.emit(Finished{Result: result, Began: true})
	t.blame(FirstFailure(protocol.Pass{Resources: []protocol.Unit{unit}}), true)
	t.beginUndo(&result)
	t.Reversal.Downgrade = true
}
