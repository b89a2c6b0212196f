// Package trial holds the rules by which an agent takes on new work, keeps it, or goes back to the last
// good work. They are a pure state machine: Step turns a state and an event into a state and effects.
// It has no clock and does no I/O, so a simulation can drive it through any history.
package trial

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"kedge/internal/protocol"
)

// Settings do not change while an agent runs.
type Settings struct {
	Observe bool
	// Accept is the commit that may be taken although it does not descend from the one before, if any.
	Accept string
	// Interval is the longest time between whole passes; the shortest is half of it.
	Interval time.Duration
	// ConfirmTimeout is how long the source may take to answer after a change.
	ConfirmTimeout time.Duration
	// Supervised means that an init system runs the agent, and can run a guard beside it.
	Supervised bool
	// Trim cuts a pass down to what may be stored and sent.
	Trim func(protocol.Pass) protocol.Pass
	// Backoff is the wait after that many failures in a row.
	Backoff func(failures int) time.Duration
	// Seed spreads the passes of a fleet over time.
	Seed uint64
}

// State is a value: Step never changes the one that it is given, nor any work in it.
type State struct {
	Ledger
	settings Settings
	// offer is the source's latest word, or nil before the first.
	offer *Offered
	// attempt is nil unless one is under way.
	attempt *attempt
	// failures counts the whole passes of the good work that failed in a row.
	failures int
	// commitDue means that the engine may hold records which the ledger has closed.
	commitDue bool
	// undoing means that an Undo is running.
	undoing bool
	// These are when the next whole pass, attempt and undo are due, and when a guard has had its time.
	wholeAt, retryAt, undoAt, guardAt time.Time
}

// New is the state of an agent that has read its ledger. Its first event is Started,
// or GuardExpired in a guard.
func New(ledger Ledger, settings Settings) State { return State{Ledger: ledger, settings: settings} }

// Step applies an event. The effects are to be carried out in order. Whenever the ledger has changed they
// include a Save, after any report and before any Task, so a kill may repeat either but loses neither.
func Step(s State, event Event, now time.Time) (State, []Effect) {
	t := transition{State: s, now: now}
	t.Ledger, t.attempt = s.clone(), clone(s.attempt)
	event.apply(&t)
	t.reconsider()
	t.spendAccept()
	if !reflect.DeepEqual(s.Ledger, t.Ledger) {
		t.emit(Save{})
	}
	if t.task != nil {
		t.emit(t.task)
	}
	return t.State, t.effects
}

// transition is a state in the making.
type transition struct {
	State
	now     time.Time
	effects []Effect
	task    Task
}

func (t *transition) emit(effect Effect) { t.effects = append(t.effects, effect) }

func clone[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

// moveTo puts the machine on other work.
func (t *transition) moveTo(work *protocol.Work) {
	t.Current, t.failures = work, 0
	t.emit(Moved{})
}

// nextInterval is when a timed pass is due.
func (t *transition) nextInterval() time.Time {
	random := rand.New(rand.NewPCG(t.settings.Seed, uint64(t.now.UnixNano())))
	return t.now.Add(t.settings.Interval - time.Duration(random.Int64N(int64(t.settings.Interval/2)+1)))
}

// spendAccept notes that the accepted commit has applied, and forgets it when the setting changes.
func (t *transition) spendAccept() {
	switch accept := t.settings.Accept; {
	case strings.EqualFold(accept, t.SpentAccept):
	case t.Good != nil && strings.EqualFold(accept, t.Good.Artifact.GitSHA):
		t.SpentAccept = t.Good.Artifact.GitSHA
	default:
		t.SpentAccept = ""
	}
}

// Failures counts the passes that failed in a row. A revert does not end the run.
func (s State) Failures() int {
	if s.Trial != nil {
		return max(s.failures, s.Trial.Failures)
	}
	return s.failures
}

// MasksFailure reports whether a result for the current work would follow, and so hide, a failure that stands
// or is yet to be judged.
func (s State) MasksFailure() bool {
	return !s.Observing && s.Trial != nil && (s.Failing() || s.Trial.CutOff != nil)
}
