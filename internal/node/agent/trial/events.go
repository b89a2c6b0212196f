package trial

import (
	"time"

	"kedge/internal/protocol"
)

// Event is news from outside, or the end of a Task.
type Event interface{ apply(*transition) }

// Started is the first event of a process.
type Started struct {
	// Missing lists the hashes of the ledger's releases that are not on disk.
	Missing []string
}

// Offered is the source's word. Only the latest matters.
type Offered struct {
	// Work is on disk. Nil means to keep what the machine has.
	Work *protocol.Work
	// Stay means that Work only refreshes the release that the machine is on.
	Stay bool
	// Base, if set, is the commit that Work was checked against. Work is void once the machine is on a third.
	Base      *string
	Yanked    []string
	OnFailure protocol.OnFailure
}

// SourceChanged says why no new work can come. An empty Problem means that it can.
type SourceChanged struct{ Problem string }

// Unpaused clears the latch and asks for a whole pass.
type Unpaused struct {
	// Count is that of the local unpauses so far.
	Count int
}

// Begin asks for the task that is due, if any. The caller holds the pass lock, and no pause is in force.
type Begin struct{}

// Interrupted means that the agent lets go of the pass lock, with a task unfinished or another to follow.
type Interrupted struct{}

// Loaded ends a Load.
type Loaded struct {
	// Failure, if set, says why the work cannot run here.
	Failure *protocol.Pass
}

// Applied ends an Apply.
type Applied struct{ Pass protocol.Pass }

// Maintained ends a Maintain.
type Maintained struct{ Failed bool }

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
	Work      *protocol.Work
	Pass      protocol.Pass
	StartedAt time.Time
}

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

// Load prepares new work, and changes nothing.
type Load struct {
	Work *protocol.Work
	// First means that the work has not failed before.
	First bool
}

// Apply makes a pass of the work that was loaded.
type Apply struct{ Work *protocol.Work }

// Maintain loads the work that the machine is on and makes a whole pass: at start, on the timer, and to revert.
type Maintain struct {
	Work *protocol.Work
	// Restore means that what the pass changes is the way back from failed work, and no drift.
	Restore bool
}

func (Save) effect()     {}
func (Moved) effect()    {}
func (Finished) effect() {}
func (Report) effect()   {}
func (Warn) effect()     {}
func (Load) effect()     {}
func (Apply) effect()    {}
func (Maintain) effect() {}

func (Load) task()     {}
func (Apply) task()    {}
func (Maintain) task() {}
