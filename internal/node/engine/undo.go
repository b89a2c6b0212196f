package engine

import (
	"context"

	"kedge/internal/protocol"
)

// Journal names a durable record of what passes have displaced. It grows with each pass that names it,
// across restarts, until it is committed or undone.
type Journal string

// The journals.
const (
	AgentJournal Journal = "agent"
	// ApplyJournal is that of kedge apply --atomic. Any other whole pass drops what a killed one left.
	ApplyJournal Journal = "apply"
)

// Undoer is an Engine that can take passes back. It needs no release for that, only the state directory.
// Callers hold the machine's pass lock.
type Undoer interface {
	Engine
	// Recorded sums up a journal. One that is not there is empty.
	Recorded(journal Journal) (Recorded, error)
	// Undo takes the changes back, pays the triggers that this raises, and empties the journal.
	// What it cannot take back is in the result. After an error or a kill it goes on where it stopped.
	Undo(ctx context.Context, journal Journal, options UndoOptions) (Undone, error)
	// Commit makes the changes final, and empties the journal.
	Commit(journal Journal) error
	// RestartSelf has the init system restart the service that this process runs in, and does not wait.
	RestartSelf(ctx context.Context) error
}

// Recorded is what the passes of a journal have done.
type Recorded struct {
	// Changed means that they changed the machine, or began to.
	Changed bool
	// Refs are the resources that they changed, or began to.
	Refs []string
	// Paths are those that Kedge itself wrote or removed.
	Paths []string
	// RestartSelf means that they owe this process's own service a restart, which is left to the caller.
	RestartSelf bool
}

// UndoOptions shape an undo.
type UndoOptions struct {
	// Downgrade takes back the upgrades of packages too.
	Downgrade bool
	// Leave is as in Options.
	Leave map[string]string
	// KnownSecrets are hidden in the result.
	KnownSecrets []string
}

// Undone is the result of an undo.
type Undone struct {
	Remnants []protocol.Remnant
	// RestartSelf means that this process's own service was started under the undone work, and is owed a restart.
	RestartSelf bool
}

// Probationer is a Program that can tell whether the services that it started stay up.
type Probationer interface {
	Program
	// Probation returns at once if the journal's passes started, restarted and reloaded no service. Otherwise
	// it waits for the fleet's probation, and runs the Checks again. It returns the units that failed, as
	// soon as one does. Of options it uses Journal and Leave. An error means that there is no verdict.
	Probation(ctx context.Context, options Options) ([]protocol.Unit, error)
}
