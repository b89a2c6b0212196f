package service

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// properties are those of a unit that list a tie.
func (t tie) properties() []string {
	switch t {
	case neededBy:
		return []string{"RequiredBy", "RequisiteOf", "BoundBy"}
	case followedBy:
		return []string{"ConsistsOf", "PropagatesStopTo"}
	case excludes:
		return []string{"Conflicts", "ConflictedBy"}
	}
	return []string{"Requires", "Requisite", "Wants", "BindsTo", "PartOf", "Upholds", "Conflicts", "PropagatesStopTo", "StopPropagatedFrom"}
}

func (s *systemd) tied(ctx context.Context, service string, kind tie) (all []string) {
	u, err := s.unit(ctx, service)
	if err != nil {
		return nil
	}
	for _, property := range kind.properties() {
		var names []string
		_ = s.bus.property(ctx, u.Path, unitInterface, property, &names) // an old systemd lacks some
		all = append(all, names...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *systemd) running(ctx context.Context) ([]string, error) {
	var units []unit
	if err := s.bus.call(ctx, "ListUnits").Store(&units); err != nil {
		return nil, fmt.Errorf("cannot ask systemd: %w", err)
	}
	names := []string{}
	for _, u := range units {
		if now := u.phase(); u.JobType == "start" || u.JobType != "stop" && !now.atRest() && now != stopping {
			names = append(names, u.ID)
		}
	}
	return names, nil
}

func (s *systemd) await(ctx context.Context, services []string) {
	for deadline := time.Now().Add(answerLimit); len(services) > 0 && time.Now().Before(deadline); time.Sleep(retryPause) {
		units, _, _ := s.bus.units(ctx, services...)
		if !slices.ContainsFunc(units, func(u unit) bool { return u.JobID != 0 }) {
			return
		}
	}
}
