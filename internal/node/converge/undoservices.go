package converge

import (
	"context"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// serviceHistory is all that a journal says of one service. Services are not undone in the order of
// their steps: they stop before all else is put back, and start after it.
type serviceHistory struct {
	*manifest.Resource
	// before is the earliest state, or nil if the service is known only from a trigger.
	before resource.State
	// changed means that a step of its own acted on it, and started that this started, restarted or reloaded it.
	changed, started bool
	trigger          resource.Trigger
	// bystander means that it only went along with another. Then before has no more than whether it ran.
	bystander bool
	// retried means that its stop has been put off once, as what holds it up may go with the work's commands.
	retried bool
}

type histories map[manifest.Target]*serviceHistory

func servicesOf(history *undo.History) histories {
	all := histories{}
	of := func(stored manifest.Stored, before resource.State) *serviceHistory {
		r := stored.Resource()
		target := r.Desired.Footprint().Target
		if all[target] == nil {
			all[target] = &serviceHistory{Resource: r}
		}
		if all[target].before == nil {
			all[target].before = before
		}
		return all[target]
	}
	// A service that did not exist was noted with no state at all.
	noted := func(c undo.Change) *serviceHistory {
		if c.Before == nil {
			c.Before = resource.State{}
		}
		return of(c.Stored, c.Before)
	}
	for _, note := range history.Notes {
		for _, c := range note.Services {
			noted(c)
		}
	}
	for _, step := range history.Steps {
		for i, c := range step.Changes {
			if c.Ref.Type == manifest.TypeService && step.Touched(i) {
				s := noted(c)
				s.changed, s.started = true, s.started || c.Starts
			}
		}
		for _, t := range step.Raised() {
			if t.Ref.Type == manifest.TypeService {
				s := of(t.Stored, nil)
				s.trigger = max(s.trigger, t.Kind)
			}
		}
	}
	return all
}

// restoreServices either stops and disables, or else enables, starts and restarts.
// It returns those that could not be stopped without stopping others.
func (r *reversal) restoreServices(ctx context.Context, services histories, up bool) (held histories) {
	if len(services) == 0 {
		return nil
	}
	// The packages that have gone since may have had systemd executed anew.
	r.closeProvider(manifest.TypeService)
	restorer, noRestorer := r.restorer(ctx, manifest.TypeService)
	var wanted []resource.Restoration
	held = histories{}
	stays := func(s *manifest.Resource, err error) {
		r.remnants = append(r.remnants, protocol.Remnant{Ref: s.Ref.String(), Reason: err.Error()})
	}
	for _, s := range slices.SortedFunc(maps.Values(services), func(a, b *serviceHistory) int { return strings.Compare(a.Ref.Name, b.Ref.Name) }) {
		var now resource.State
		err := noRestorer
		if err == nil {
			now, err = restorer.Observe(ctx, s.Resource)
		}
		if err != nil {
			if s.changed && up {
				stays(s.Resource, err)
			}
		} else if to := s.restoration(now, up); len(to.Aspects) > 0 || to.Trigger != resource.NoTrigger {
			wanted = append(wanted, to)
		}
	}
	for k, err := range r.restore(ctx, restorer, wanted) {
		target := wanted[k].Desired.Footprint().Target
		switch {
		case err == nil || ctx.Err() != nil:
		case resource.IsSkip(err) && !up && !services[target].retried:
			held[target], services[target].retried = services[target], true
		default:
			stays(wanted[k].Resource, err)
		}
	}
	return held
}

func (s *serviceHistory) restoration(now resource.State, up bool) resource.Restoration {
	to := resource.Restoration{Resource: s.Resource, Former: s.before, Alone: s.changed || s.bystander}
	if s.bystander {
		if s.before.Has(manifest.AspectRunning) == up && now.Has(manifest.AspectRunning) != up {
			to.Aspects = []string{manifest.AspectRunning}
		}
		return to
	}
	if s.before != nil {
		for _, aspect := range []string{manifest.AspectRunning, manifest.AspectEnabled, manifest.AspectMasked} {
			if s.before.Has(aspect) == up && now.Has(aspect) != up {
				to.Aspects = append(to.Aspects, aspect)
			}
		}
	}
	if !up {
		if s.before != nil && !s.before.Has(manifest.AspectRunning) && now.Has(resource.AspectCrashed) && !s.before.Has(resource.AspectCrashed) {
			to.Aspects = append(to.Aspects, manifest.AspectRunning)
		}
		return to
	}
	to.Trigger = s.trigger
	// Whoever started it anew, it has read what the failed work wrote.
	if s.before.Has(manifest.AspectRunning) && now[resource.AspectIncarnation] != s.before[resource.AspectIncarnation] {
		to.Trigger = resource.Restart
	}
	return to
}
