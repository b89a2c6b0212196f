package converge

import (
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// bystandersOf finds the undeclared services that a step has started or stopped along with its own.
func bystandersOf(ctx context.Context, provider resource.Provider, step *undo.Step) (all []undo.Bystander) {
	supervisor, is := provider.(resource.Supervisor)
	if !is || step == nil || step.Running == nil {
		return nil
	}
	changed := make([]*manifest.Resource, len(step.Changes))
	for i, c := range step.Changes {
		changed[i] = c.Resource()
	}
	found, _ := supervisor.Bystanders(ctx, changed, step.Running) // an init system that does not answer has failed the step
	for _, b := range found {
		if after, err := supervisor.Observe(ctx, b.Resource); err == nil {
			all = append(all, undo.Bystander{Stored: b.StoredWhole(), WasRunning: b.WasRunning, After: after})
		}
	}
	return all
}

// addBystanders gives each a history, unless something else has started or stopped it since.
func (r *reversal) addBystanders(ctx context.Context) {
	if len(r.services) == 0 {
		return
	}
	restorer, err := r.restorer(ctx, manifest.TypeService)
	if err != nil {
		return // restoreServices says so
	}
	last := map[manifest.Target]resource.State{}
	for _, step := range r.history.Steps {
		var bystanders []undo.Bystander
		if step.Outcome != nil {
			bystanders = step.Outcome.Bystanders
		} else {
			bystanders = bystandersOf(ctx, restorer, step)
		}
		for _, b := range bystanders {
			s := &serviceHistory{Resource: b.Resource(), before: resource.State{manifest.AspectRunning: resource.Flag(b.WasRunning)}, bystander: true}
			target := s.Desired.Footprint().Target
			switch known := r.services[target]; {
			case known == nil:
				r.services[target] = s
			case known.changed:
				continue
			}
			last[target] = b.After
		}
	}
	for target, after := range last {
		s := r.services[target]
		now, err := restorer.Observe(ctx, s.Resource)
		if err != nil || !s.bystander || now[resource.AspectIncarnation] == after[resource.AspectIncarnation] {
			continue
		}
		if delete(r.services, target); now.Has(manifest.AspectRunning) && !s.before.Has(manifest.AspectRunning) {
			r.remnants = append(r.remnants, protocol.Remnant{Ref: s.Ref.String(), Reason: "it was started along with another service, and something else has restarted it since"})
		}
	}
}
