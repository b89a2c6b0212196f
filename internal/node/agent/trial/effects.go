package trial

import (
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// Effect is something for the agent to do.
type Effect interface{ effect() }

// Save stores the ledger of the new state.
type Save struct{}

// Moved says that Current is other work, whose drift nobody has looked for yet.
type Moved struct{}

// Finished gives the pass with which an attempt has ended, for the machine's own records.
type Finished struct {
	Result
	// Began means that the machine was on that work, so the pass describes it.
	Began bool
}

// Report sends a result to the source.
type Report struct{ Result }

// Result is the outcome of an attempt.
type Result struct {
	Work      *protocol.Work `json:"work"`
	Pass      protocol.Pass  `json:"pass"`
	StartedAt time.Time      `json:"started_at"`
	// Latched is set for a report if the trial of this work has latched.
	Latched bool `json:"-"`
}

// Reconnect says that the source answers again, so its follower need not wait out a backoff or a dead connection.
type Reconnect struct{}

// Warn is a line for the log about some work.
type Warn struct {
	Text string
	Work *protocol.Work
}

// Task is an effect that takes time and may be cut short. It is the last effect of a Begin, and the
// next event is the one that ends it, or Interrupted.
type Task interface {
	Effect
	task()
}

// Load prepares new work and tries the source, and changes nothing.
type Load struct {
	Work, Previous *protocol.Work
	// NewJournal means to commit first whatever the engine has recorded, or else to fail.
	NewJournal bool
	// First means that the work has not failed before.
	First bool
}

// Apply makes a pass of the work that was loaded.
type Apply struct {
	Work    *protocol.Work
	Options engine.Options
}

// Probation watches the services that the work has started.
type Probation struct{ Work *protocol.Work }

// Confirm tries new connections to the source until one works or the time is up.
type Confirm struct{}

// Undo takes back the journal's changes.
type Undo struct {
	Work      *protocol.Work
	Downgrade bool
	// Restarted means that the agent has been restarted for that work.
	Restarted bool
}

// Commit drops the journal's records.
type Commit struct{}

// Restart asks the init system to restart the agent.
type Restart struct {
	// Guarded means to start a guard first.
	Guarded bool
}

// StartGuard is the last effect of a process that is stopping. No event ends it.
type StartGuard struct{}

// Maintain loads the work that the machine is on and makes a whole pass: at start, on the timer, and to revert.
type Maintain struct {
	Work *protocol.Work
	// Restore means that what the pass changes is the way back from failed work, and no drift.
	Restore bool
}

func (Save) effect()       {}
func (Moved) effect()      {}
func (Finished) effect()   {}
func (Report) effect()     {}
func (Reconnect) effect()  {}
func (Warn) effect()       {}
func (Load) effect()       {}
func (Apply) effect()      {}
func (Probation) effect()  {}
func (Confirm) effect()    {}
func (Undo) effect()       {}
func (Commit) effect()     {}
func (Restart) effect()    {}
func (StartGuard) effect() {}
func (Maintain) effect()   {}

func (Load) task()       {}
func (Apply) task()      {}
func (Probation) task()  {}
func (Confirm) task()    {}
func (Undo) task()       {}
func (Commit) task()     {}
func (Restart) task()    {}
func (StartGuard) task() {}
func (Maintain) task()   {}
