package service

import (
	"context"
	"fmt"
	"path"
	"slices"
)

// part is a unit that is PartOf one which has no process of its own, as a cluster is of postgresql.
type part struct {
	unit
	// needed means that starting the whole starts it, and that it is meant to stay up.
	needed bool
}

// parts leaves out those whose state is declared by themselves.
func (s *systemd) parts(ctx context.Context, whole unit) (parts []part, err error) {
	if path.Ext(whole.ID) != ".target" && (!whole.isService() || whole.phase() == running && whole.SubState != "exited") {
		return nil, nil
	}
	members, err := s.related(ctx, whole, "ConsistsOf")
	if len(members) == 0 || whole.isService() && s.serviceText(ctx, whole, "Type") != "oneshot" {
		return nil, err
	}
	var pulled []string
	for _, property := range []string{"Wants", "Requires"} {
		var names []string
		if err := s.bus.property(ctx, whole.Path, unitInterface, property, &names); err != nil {
			return nil, err
		}
		pulled = append(pulled, names...)
	}
	for _, u := range members {
		if u.LoadState == "loaded" && !s.declared(u.ID) {
			needed := slices.Contains(pulled, u.ID) && (u.phase() != stopped || !s.isOneOff(ctx, u) && !s.wasSkipped(ctx, u))
			parts = append(parts, part{u, needed})
		}
	}
	return parts, nil
}

// related describes the units that a property of another names.
func (s *systemd) related(ctx context.Context, u unit, property string) ([]unit, error) {
	var names []string
	if err := s.bus.property(ctx, u.Path, unitInterface, property, &names); err != nil || len(names) == 0 {
		return nil, err
	}
	slices.Sort(names)
	units, _, err := s.bus.units(ctx, names...)
	return units, err
}

// judgeParts finds a whole that is up with a part down, or the other way round.
func (s *systemd) judgeParts(ctx context.Context, whole unit, now *status) error {
	if now.phase != running && now.phase != stopped {
		return nil
	}
	parts, err := s.parts(ctx, whole)
	for _, p := range parts {
		if now.phase == running && p.needed && p.phase() != running || now.phase == stopped && !p.phase().atRest() {
			now.phase, now.part = partial, fmt.Sprintf("%s is %s", p.ID, p.phase())
		}
		now.hollow = now.hollow && !p.needed
	}
	return err
}

// finishParts has the parts follow the whole. systemd does that too, but not for a whole that is where
// it should be already, and it does not wait for them.
func (s *systemd) finishParts(ctx context.Context, service string, do verb) error {
	whole, err := s.unit(ctx, service)
	if err != nil {
		return err
	}
	parts, err := s.parts(ctx, whole)
	for _, p := range parts {
		switch {
		case err != nil:
		case do == stop && !p.phase().atRest():
			err = s.act(ctx, p.unit, stop)
		case do != stop && p.needed && (p.phase() != running || p.JobID != 0):
			err = s.act(ctx, p.unit, start)
		}
		if _, skipped := asSkip(err); skipped {
			err = nil
		} else if err != nil {
			return fmt.Errorf("its part %s: %w", p.ID, err)
		}
	}
	return err
}

func (s *systemd) started(ctx context.Context, service string) (names []string) {
	if !isActivator(service) {
		return nil
	}
	u, err := s.unit(ctx, service)
	if err != nil {
		return nil
	}
	units, _ := s.related(ctx, u, "Triggers")
	for _, u := range units {
		if !u.phase().atRest() {
			names = append(names, u.ID)
		}
	}
	return names
}
