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

// Paused means that the control plane has paused the machine. Only the control plane can lift that.
type Paused struct{}

// Interrupted means that the agent lets go of the pass lock, with a task unfinished or another to follow.
type Interrupted struct{}

// Delayed means that an Undo is taking long. It still runs.
type Delayed struct{}

// Reached means that a new connection to the source has worked. See AwaitsSource.
type Reached struct {
	// Uptime is how long the server has been running, or 0 if it does not say.
	Uptime time.Duration
}

// Stopping is the last event of a process that has been told to stop.
type Stopping struct {
	// SelfChanged means that the journal's passes have changed the agent itself.
	SelfChanged bool
}

// GuardExpired means that a restarted agent has had its time to reach the source.
type GuardExpired struct {
	// Healthy means that it has kept running, so the source may be at fault.
	Healthy bool
	// Detail, if set, ends the sentence that says that it did not come back.
	Detail string
}

// Loaded ends a Load.
type Loaded struct {
	// Failure, if set, says why the work cannot run here.
	Failure *protocol.Pass
	// Paused lists the paused resources that it would change.
	Paused []string
	// Undoable means that its engine keeps a journal.
	Undoable bool
	// SourceAnswers means that a new connection to the source has just worked.
	SourceAnswers bool
}

// Applied ends an Apply. Besides the pass it sums up the whole journal.
type Applied struct {
	Pass    protocol.Pass
	Changed bool
	// Restart means that the agent itself has been changed, or is owed a restart.
	Restart bool
	// Rewrote means that this very pass has changed the agent, which a restart before it has not tested.
	Rewrote bool
}

// Watched ends a Probation.
type Watched struct {
	Failed []protocol.Unit
	// Inconclusive means that the probation itself failed, and not what it watched.
	Inconclusive bool
}

// Confirmed ends a Confirm.
type Confirmed struct {
	// Error is empty if the source has answered.
	Error string
	// OldWorked means that a connection from before the pass has worked throughout.
	OldWorked bool
	// Refused means that the source's host, or a proxy, said that nothing serves there.
	Refused bool
}

// Undone ends an Undo.
type Undone struct {
	// Error is empty if the undo got to its end.
	Error    string
	Remnants []protocol.Remnant
	// Restart means that this process started under the work that was undone.
	Restart bool
}

// Committed ends a Commit, even one that has failed: the next Load would commit again.
type Committed struct{}

// Restarting ends a Restart.
type Restarting struct {
	// Error is empty if the init system has taken the request.
	Error string
}

// Maintained ends a Maintain.
type Maintained struct{ Failed bool }
