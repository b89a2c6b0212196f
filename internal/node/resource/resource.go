// Package resource is what a kind of resource must do: look, then change. Each kind is a package below it.
package resource

import (
	"context"
	"errors"
	"fmt"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// Kind is the implementation of one type of resource.
type Kind struct {
	// Open chooses the provider for one pass, when the pass reaches the first resource of the type.
	// Its error goes to the resource at hand, and a Skip says that the machine has no provider.
	// After an error it is asked again for the next step, as an earlier one may install the tools.
	Open func(ctx context.Context, env *Env) (Provider, error)
	// Targets says where a resource's drift would show on this machine, beyond its footprint. It leaves Ref empty, and may be nil.
	Targets func(h *host.Host, r *manifest.Resource) []engine.Target
	// Brings lists the paths that a resource has a use for and does not name, which purging spares. It may be nil.
	Brings func(env *Env, r *manifest.Resource) []string
	// Watches lists more paths at which drift would show. They may change with each pass. It may be nil.
	Watches func(env *Env, r *manifest.Resource) []string
	// Files lists the files that are all of a resource on this machine, if its footprint cannot. It may be nil.
	Files func(h *host.Host, r *manifest.Resource) []string
	// Edits is the file that resources of the type share, and make if it is missing.
	Edits string
	// Reread makes a running system take note of paths that an undo or pruning has put back. It may be nil.
	Reread func(ctx context.Context, h *host.Host, paths []string) error
	// Litter lists what the type has in the state directory and the manifest has no use for. It may be nil.
	Litter func(env *Env) []string
	// Succeeds reports whether a resource carries on from one with another target. It may be nil.
	Succeeds func(h *host.Host, next, old *manifest.Resource) bool
}

// Always is the Open of a kind that has one provider, for every machine.
func Always[P Provider](provider func(env *Env) P) func(context.Context, *Env) (Provider, error) {
	return func(_ context.Context, env *Env) (Provider, error) { return provider(env), nil }
}

// Provider looks at the resources of one type during one pass. What it reads for many of them
// belongs in a host.Cache, which is emptied after every change. It may be an io.Closer.
type Provider interface {
	// Name is how reports name the provider, such as "apt".
	Name() string
	// Look changes nothing. An error fails the resource, unless it is a Skip.
	Look(ctx context.Context, request Request) (Difference, error)
}

// Batcher is a Provider that changes many resources at once. Its Look is called concurrently.
type Batcher interface {
	Provider
	// ApplyAll takes the place of Difference.Apply. It is given every resource that needs work and
	// waits for no other, and sets Err on those that failed.
	ApplyAll(ctx context.Context, changes []*Change)
}

// Together makes a Batcher of a provider whose changes are independent, so that they share one sync.
type Together struct{}

// ApplyAll calls the Apply of each change.
func (Together) ApplyAll(ctx context.Context, changes []*Change) {
	for _, change := range changes {
		if change.Err = change.Apply(ctx); change.LateReason != nil {
			change.Reason += *change.LateReason
		}
	}
}

// Trigger is what a resource is owed because another one changed. A greater one covers a lesser.
type Trigger int

// The triggers. For an Exec, Restart means that its runOn fired.
const (
	NoTrigger Trigger = iota
	Reload
	Restart
)

// Request asks how one resource differs from its desired state.
type Request struct {
	*manifest.Resource
	// Trigger is owed to the resource, which answers with an update if it has anything to restart.
	// The debt is settled when the resource converges, with or without a change.
	Trigger Trigger
	// Failed means that a command failed when it last ran, and is owed whatever its guards say.
	Failed bool
	// Verify marks the look that follows a change, which must find nothing left to do. It has no Trigger.
	Verify bool
}

// Difference is what Look found. Its zero value means that the resource is as it should be.
type Difference struct {
	// Action is create, update or remove when Apply has work to do, and otherwise empty.
	Action protocol.Action
	// Reason says in a few words what differs. It never quotes content. Without an Action it is a remark.
	Reason string
	// Diff is a unified diff from Env.Diff, and LocalDiff says that it must not leave the machine.
	Diff      string
	LocalDiff bool
	// Unfixable is a difference that Kedge reports and never changes, such as a uid.
	// Once the rest is applied, the resource is drifted. That blocks nothing.
	Unfixable string
	// Skipped says which part cannot be managed here. Once the rest is applied, the resource is skipped.
	Skipped string
	// LateReason is where Apply may leave an addition to Reason.
	LateReason *string
	// Starts means that the change starts, restarts or reloads a service.
	Starts bool
	// Apply makes the change. A Batcher leaves it nil, and may pass itself a Detail instead.
	Apply  func(ctx context.Context) error
	Detail any
}

// Change is one resource's share of a batch.
type Change struct {
	Request
	Difference
	Err error
}

// Skip is the error of a resource that cannot be managed on this machine. It blocks nothing.
type Skip string

func (s Skip) Error() string { return string(s) }

// IsSkip reports whether an error is a Skip, or wraps one.
func IsSkip(err error) bool {
	_, is := errors.AsType[Skip](err)
	return is
}

// Partly is the Skip of a change that did some of its work, which counts as a change.
type Partly string

func (p Partly) Error() string { return string(p) }
func (p Partly) Unwrap() error { return Skip(p) }

// Untouched is the error of a change that failed before it altered anything, and so triggers nothing.
type Untouched struct{ Err error }

func (u Untouched) Error() string { return u.Err.Error() }
func (u Untouched) Unwrap() error { return u.Err }

// NoProvider is the Skip of a type that nothing on the machine can manage.
func NoProvider(h *host.Host, kind manifest.Type) Skip {
	return Skip(fmt.Sprintf("no %s provider supports ID=%s", kind, h.OSRelease().ID))
}
