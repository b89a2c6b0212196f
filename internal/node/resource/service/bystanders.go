package service

import (
	"context"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// noteBystanders adds what the init system will do to other services for the sake of this one's start or stop.
func (p *provider) noteBystanders(ctx context.Context, found *findings) {
	if found.verb != start && found.verb != stop {
		return
	}
	stops, starts := p.manager.entails(ctx, found.name, found.verb)
	if len(stops) > 0 {
		found.Note("which stops " + strings.Join(stops, " and "))
	}
	for _, name := range slices.Concat(stops, starts) {
		ref := manifest.Ref{Type: manifest.TypeService, Name: strings.TrimSuffix(name, ".service")}
		found.Bystanders = append(found.Bystanders, &manifest.Resource{Ref: ref, Desired: &manifest.Service{Name: name}})
	}
}

func (s *systemd) entails(ctx context.Context, service string, do verb) (stops, starts []string) {
	u, err := s.unit(ctx, service)
	if err != nil {
		return nil, nil // the job reports it
	}
	isUp := func(u unit) bool { return !u.phase().atRest() }
	going, coming := []unit{u}, []unit(nil)
	if do == start {
		coming = s.closure(ctx, going, func(u unit) bool { return !isUp(u) && u.LoadState == "loaded" && isDaemon(u.ID) }, "Requires", "Wants", "BindsTo")
		going = nil
		for _, u := range coming {
			going = append(going, s.neighbours(ctx, u, isUp, "Conflicts", "ConflictedBy")...)
		}
	}
	going = s.closure(ctx, going, isUp, "RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
	others := func(units []unit) (names []string) {
		for _, other := range units {
			if other.ID != u.ID && isDaemon(other.ID) {
				names = append(names, other.ID)
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	return others(going), others(coming)
}

// isDaemon leaves out targets, mounts and the like, whose start or stop by an undo would reach much further.
func isDaemon(unit string) bool { return path.Ext(unit) == ".service" || isActivator(unit) }

// closure adds to some units all that their properties lead to, through units that meet a condition.
func (s *systemd) closure(ctx context.Context, units []unit, follows func(unit) bool, properties ...string) []unit {
	for i := 0; i < len(units); i++ {
		for _, next := range s.neighbours(ctx, units[i], follows, properties...) {
			if !slices.ContainsFunc(units, func(known unit) bool { return known.ID == next.ID }) {
				units = append(units, next)
			}
		}
	}
	return units
}

func (s *systemd) neighbours(ctx context.Context, u unit, follows func(unit) bool, properties ...string) (found []unit) {
	for _, property := range properties {
		related, _ := s.related(ctx, u, property) // an old systemd lacks some
		found = append(found, slices.DeleteFunc(related, func(u unit) bool { return !follows(u) })...)
	}
	return found
}

// entails tells a plan nothing, as OpenRC may write its cache of dependencies to answer.
func (o *openRC) entails(ctx context.Context, service string, do verb) (stops, starts []string) {
	if o.plan {
		return nil, nil
	}
	o.turn.Lock()
	defer o.turn.Unlock()
	ask := func(relation string, up bool) []string {
		output, _ := o.host.Run(ctx, host.Command{Args: []string{"rc-service", service, relation}}) // the job reports a broken script
		return slices.DeleteFunc(strings.Fields(string(output.Stdout)), func(other string) bool {
			now, err := o.status(ctx, other)
			return err != nil || other == service || now.phase.atRest() == up
		})
	}
	if do == stop {
		return ask("needsme", true), nil
	}
	return nil, append(ask("ineed", false), ask("iwant", false)...)
}
