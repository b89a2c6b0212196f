// Package engine is what the agent and the command line know about the programs that apply a release.
package engine

import (
	"context"
	"errors"
	"time"

	"kedge/internal/protocol"
)

// ErrBusy means that another run holds the engine. Trying later is right, and it is no failure of the release.
var ErrBusy = errors.New("another pass is running")

// Engine prepares releases for one machine.
type Engine interface {
	// Load changes nothing on the machine. Its error says why the release cannot run here.
	Load(ctx context.Context, input Input) (Program, error)
}

// Input is a release on disk and the data that it is applied with.
type Input struct {
	// Dir holds the release. It does not change while its Program is in use.
	Dir  string
	Host string
	// Enrolled means that Host needs no Host document, since the control plane vouches for it.
	Enrolled bool
	Labels   map[string]string
	Values   protocol.Values
	Facts    protocol.Values
	// Secret finds a secret by name.
	Secret func(name string) (string, error)
	// KnownSecrets are values to hide wherever they turn up, such as those inside Values.
	KnownSecrets []string
	// SecretValues is as in protocol.Work.
	SecretValues [][]string
	// Previous is the work that the machine is on, or nil. When its data differs too, it tells what
	// the release dropped, which may be pruned, from what the data did.
	Previous *protocol.Work
}

// Program is a loaded release. Callers hold the machine's pass lock around Run.
type Program interface {
	// Run makes one pass, with secrets already redacted from it. The refs of a Watchable are keys, so they
	// hold no secret and are never redacted. A failing unit is part of the pass;
	// an error means that there is no pass to report. Cancelling ctx lets a package transaction finish.
	Run(ctx context.Context, options Options) (protocol.Pass, error)
}

// Options shape one pass.
type Options struct {
	// Plan looks and changes nothing.
	Plan bool
	// NoExecution keeps a plan from running any command of the release. Units that it therefore cannot
	// judge are skipped; an engine that cannot promise this returns an error.
	NoExecution bool
	// OmitDiffs says that nobody will read the diffs, so an engine need not make them.
	OmitDiffs bool
	// Revert marks a return to an earlier release, which never downgrades a package.
	Revert bool
	// New marks work that the machine has not settled on: a trial, or a pass by hand. The failed
	// commands that it no longer declares are owed no more.
	New bool
	// Forced marks a reapply, which forgives every failed command.
	Forced bool
	// Prune says which of the resources that have left the manifest are taken away.
	Prune Pruning
	// Journal, if set, records each change before it is made, for an Undoer. Other engines ignore it.
	Journal Journal
	// Only limits the pass to these units and what their changes trigger. It needs a Watchable program.
	Only []string
	// Leave maps units that must not be touched to the reason why. It needs a Watchable program.
	Leave map[string]string
}

// Pruning is how much a pass prunes. Each covers the one before.
type Pruning int

// The kinds of pruning.
const (
	// PruneNothing makes leftovers of whatever has left.
	PruneNothing Pruning = iota
	// PruneDropped takes away what this release has dropped, where the repository says prune: true.
	PruneDropped
	// PruneLeftovers takes away all that has left, except where the repository says prune: false.
	PruneLeftovers
)

// Watchable is a Program that knows what it manages, so that drift can be repaired as it happens.
type Watchable interface {
	Program
	// Targets lists where each unit's drift would show.
	Targets() []Target
	// Alters returns those of refs that it would change, drop or trigger on a machine that is as earlier left it.
	// An earlier that is nil, or of another engine, has declared nothing.
	Alters(earlier Program, refs []string) []string
}

// Target is a path or a service whose change is a hint to check the unit Ref again.
type Target struct {
	Ref string
	// Path is absolute within the managed root.
	Path string
	// Entries extends Path to what is directly in that directory.
	Entries bool
	Service string
	// Every is set, alone, for a Check that is to be repeated between passes. A plan of Only that unit probes once.
	Every time.Duration
}
