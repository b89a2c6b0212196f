package exec

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Observe implements resource.Restorer. A run is known to have left something only by creates or by undo.
func (p provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	exec := r.Desired.(*manifest.Exec)
	left := exec.Undo != nil
	if exec.Creates != "" {
		left = p.Host.Exists(exec.Creates)
	}
	return resource.State{manifest.AspectExists: resource.Flag(left)}, nil
}

// Restore implements resource.Restorer.
func (p provider) Restore(ctx context.Context, to resource.Restoration) (resource.Difference, error) {
	exec := to.Desired.(*manifest.Exec)
	now, err := p.Observe(ctx, to.Resource)
	switch {
	case err != nil, to.Pruning && !now.Exists(), to.Unprunes && exec.Creates != "" && now.Exists():
		return resource.Difference{}, err
	case to.Unprunes:
		return p.running(to.Resource, mainCommand(exec), protocol.ActionUpdate, "run it again")
	case to.Repeats:
		return resource.Difference{}, resource.Skip("its undo was not run, as that would also take away what it did for earlier work")
	case exec.Undo != nil:
		found, err := p.running(to.Resource, sideCommand(exec, exec.Undo), protocol.ActionRemove, "run its undo")
		if run := found.Apply; run != nil {
			found.Apply = func(ctx context.Context) error {
				if err := run(ctx); err != nil {
					return fmt.Errorf("its undo failed: %w", err)
				}
				return nil
			}
		}
		return found, err
	case to.Pruning:
		return resource.Difference{Reason: exec.Creates + " stays, as it has no undo command"}, nil
	}
	return resource.Difference{}, resource.Irreversible
}

// succeeds knows a renamed Exec by what it runs or makes.
func succeeds(_ *host.Host, next, old *manifest.Resource) bool {
	a, b := next.Desired.(*manifest.Exec), old.Desired.(*manifest.Exec)
	if a.Creates != "" && b.Creates != "" {
		return a.Creates == b.Creates
	}
	samePlace := a.User == b.User && a.Cwd == b.Cwd && maps.Equal(a.Env, b.Env)
	return samePlace && (slices.Equal(a.Command, b.Command) && slices.Equal(a.Input, b.Input) || a.Undo != nil && slices.Equal(a.Undo, b.Undo))
}
