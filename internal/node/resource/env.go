package resource

import (
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// Env is what the providers of one pass share.
type Env struct {
	Host  *host.Host
	State *host.State
	// Manifest is all of the desired state, whichever part of it the pass covers.
	Manifest *manifest.Manifest
	// Plan means that nothing will be applied, so Look sees the machine without the earlier steps.
	Plan bool
	// NoExecution forbids running any command that the release names.
	NoExecution bool
	// ByHand marks a pass of kedge apply that nothing undoes, in which a failure only tells the operator.
	ByHand bool
	// Revert forbids downgrading a package.
	Revert bool
	// HoldRestart leaves a restart of Kedge's own service to the caller, and RestartHeld says that one is owed.
	HoldRestart, RestartHeld bool
	// OnTrial means that the pass is the agent's trial of new work, which needs the agent to live on.
	OnTrial bool
	// Defer leaves the rest of a resource's pruning to Finisher.Finish. It is nil in a pass that will not be undone.
	Defer func(r *manifest.Resource) error
	// Changed holds the resources that earlier steps changed or tried to, or in a plan would change.
	Changed []*manifest.Resource

	Files
}

// Files looks after the content that a pass displaces. It is safe for concurrent use.
type Files interface {
	// Keep saves the files or trees at these paths, on behalf of r, before they are replaced or removed.
	// Nothing being there is no error. It fails if other resources have used up the room that they need.
	Keep(r *manifest.Resource, paths ...string) error
	// Edit changes a file of which r manages only a part, and keeps a copy. It waits for another program that
	// is writing the file, and edits what that leaves. path has no links in it.
	Edit(r *manifest.Resource, path string, edit Edit, attrs host.Attrs) error
	// Attempt makes a change of many paths through the Env that it is given, and puts them back if that fails.
	// A pass that has a journal leaves this to its undo. Only one may run at a time.
	Attempt(change func(*Env) error) error
	// TakeOver remembers what is at these paths, which r is about to overwrite, for when it is pruned.
	TakeOver(r *manifest.Resource, paths []string) error
	// Made reports whether Kedge is known to have made the directory at path.
	Made(path string) bool
	// Disown says that what was found at these paths went with a package, and is never to be put back.
	Disown(paths []string)
	// Diff adds to a difference the unified diff between the file at path and next, which is nil
	// for a removal. It shows nothing that is or was sensitive, binary or large.
	Diff(r *manifest.Resource, path string, next *manifest.Content, to *Difference)
	// DiffOutput is Diff between what a command printed and what it should print.
	DiffOutput(r *manifest.Resource, got, want string, to *Difference)
	// Secret reports whether the file at path is or was sensitive.
	Secret(path string) bool
	// Claim says whether anything but r has a use for a path whose parent has no links in it.
	Claim(r *manifest.Resource, path string) Claim
	// Occupant is a resource that would put something back at or below path if it were removed, or nil.
	Occupant(path string) *manifest.Resource
}

// KeepLimit is the most content, in bytes, that one pass keeps.
const KeepLimit = 256 << 20

// Claim is how a path matters to the desired state. A greater one covers a lesser.
type Claim int

// The claims.
const (
	Unclaimed Claim = iota
	// Holds marks a directory that is needed only for something further down.
	Holds
	// Brought marks a path from Kind.Brings.
	Brought
	// Shared marks a path of which a resource manages the metadata, or only that it is there.
	Shared
	// Edited marks a file or a directory of which a resource manages a part.
	Edited
	// Managed marks a path of which a resource manages all, and all that is below it.
	Managed
	// Reserved marks what is Kedge's own.
	Reserved
)

// Awaits reports whether this is a plan in which an earlier step would change a resource of one of
// these types. What Look finds missing, such as a unit that a Package brings, may then be there in
// time, and Look should report a change and not a failure.
func (e *Env) Awaits(types ...manifest.Type) bool {
	return e.Plan && slices.ContainsFunc(e.Changed, func(r *manifest.Resource) bool {
		return slices.Contains(types, r.Ref.Type)
	})
}
