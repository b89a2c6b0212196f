package resource

import (
	"context"
	"maps"
	"slices"
	"time"

	"kedge/internal/manifest"
)

// Restorer is a Provider of things that are more than their paths, which the host's witness looks after.
// Undo and pruning both go through it: it says how a thing is, and later brings that back.
type Restorer interface {
	Provider
	// Observe changes nothing.
	Observe(ctx context.Context, r *manifest.Resource) (State, error)
	// Restore is Look for a return to an earlier state. A Skip says why something stays as it is.
	Restore(ctx context.Context, to Restoration) (Difference, error)
}

// State maps the aspects of a thing to their values. An empty value is the same as none. Machines store it.
type State map[string]string

// Flag is the value of an aspect that holds or does not.
func Flag(holds bool) string {
	if holds {
		return "yes"
	}
	return ""
}

// Has reports whether an aspect has a value.
func (s State) Has(aspect string) bool { return s[aspect] != "" }

// Exists reports whether the thing is there at all.
func (s State) Exists() bool { return s.Has(manifest.AspectExists) }

// Changes lists, sorted, the aspects in which another state differs.
func (s State) Changes(other State) []string {
	aspects := slices.AppendSeq(slices.Collect(maps.Keys(s)), maps.Keys(other))
	slices.Sort(aspects)
	return slices.DeleteFunc(slices.Compact(aspects), func(aspect string) bool { return s[aspect] == other[aspect] })
}

// Restoration asks for some aspects of a thing to be as they were.
type Restoration struct {
	// Resource is as it was last declared.
	*manifest.Resource
	Former  State
	Aspects []string
	// Trigger is owed to the thing besides.
	Trigger Trigger
	// Pruning must give nobody access, and has to put files back too. An undo finds those done for it.
	Pruning bool
	// Unprunes marks the undo of a change that pruned the thing.
	Unprunes bool
	// Repeats marks the undo of a command that earlier work had run too, with the same undo.
	Repeats bool
	// Earlier is the version of a Script that the work before had, or nil.
	Earlier *manifest.Resource
	// Final means that there will be no other try in this pass.
	Final bool
	// Alone means that a service stays as it is, if others that are not being stopped would go down with its change.
	Alone bool
}

// Irreversible is why a command stays done.
const Irreversible = Skip("it ran, and has no undo command")

// Stays is why a thing cannot be pruned, and waiting will not help. It becomes a leftover.
type Stays string

func (s Stays) Error() string { return string(s) }
func (s Stays) Unwrap() error { return Skip(s) }

// Wants reports whether an aspect is to be restored.
func (r Restoration) Wants(aspect string) bool { return slices.Contains(r.Aspects, aspect) }

// Removes reports whether the thing was not there before, and is to go.
func (r Restoration) Removes() bool { return r.Wants(manifest.AspectExists) && !r.Former.Exists() }

// Census is a Restorer whose changes bring other things of its type along, as a package does.
type Census interface {
	Restorer
	// Names lists all that exist.
	Names(ctx context.Context) ([]string, error)
	// Brought stands for one that came along with others, and is to go with them.
	Brought(name string) Restoration
}

// Finisher is a Restorer whose pruning has a last part that no undo could take back exactly.
type Finisher interface {
	Restorer
	// Finish does that part for the resources that were given to Env.Defer, once the work is final.
	Finish(ctx context.Context, pruned []*manifest.Resource) error
}

// Supervisor is a Restorer of things that run.
type Supervisor interface {
	Restorer
	// Outlast returns early, with the causes, when some of these do not stay up for the whole time.
	Outlast(ctx context.Context, running []*manifest.Resource, period time.Duration) (map[manifest.Ref]error, error)
	// Running names all that run on the machine. It is nil where nothing can.
	Running(ctx context.Context) ([]string, error)
	// Bystanders are the undeclared ones that changes have started or stopped, since Running gave before.
	Bystanders(ctx context.Context, changed []*manifest.Resource, before []string) ([]Bystander, error)
}

// Bystander is a service that the init system has started or stopped along with another.
type Bystander struct {
	*manifest.Resource
	WasRunning bool
}

// What a Supervisor observes, and nobody declares.
const (
	// AspectIncarnation changes whenever the thing is started anew.
	AspectIncarnation = "incarnation"
	AspectCrashed     = "crashed"
)
