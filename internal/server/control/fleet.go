package control

import (
	"context"
	"maps"
	"slices"

	"kedge/internal/protocol"
)

// Fleet sums up the health of every machine.
func (s *Session) Fleet(ctx context.Context) (protocol.FleetSummary, error) {
	return reading(ctx, s, func(s *model) (protocol.FleetSummary, error) {
		summary, placedOn := s.countMachines()
		s.measureLag(&summary, placedOn)
		return summary, nil
	})
}

// countMachines also counts the placed machines by the release that they last applied.
func (s *model) countMachines() (summary protocol.FleetSummary, placedOn map[string]int) {
	now := s.plane.now()
	summary.HostsByState, placedOn = map[protocol.HostState]int{}, map[string]int{}
	for _, hostState := range protocol.HostStates {
		summary.HostsByState[hostState] = 0
	}
	for _, m := range s.machines.Rows {
		if m.Retired {
			continue
		}
		summary.Machines++
		summary.HostsByState[m.hostState()]++
		if !m.online(now) {
			summary.Offline++
		}
		if s.paused(m) {
			summary.Paused++
		}
		if m.placed() {
			placedOn[m.Applied.ReleaseUUID]++
		} else {
			summary.Unassigned++
		}
	}
	return summary, placedOn
}

// measureLag measures against the newest release that was ever rolled out, so a fleet that is equally behind shows it.
func (s *model) measureLag(summary *protocol.FleetSummary, placedOn map[string]int) {
	summary.Releases = []protocol.ReleaseCount{}
	releases := slices.SortedFunc(maps.Values(s.releases.Rows), newestCommitFirst)
	rolledOut := map[string]bool{}
	for _, r := range s.rules.Rollouts() {
		rolledOut[r.ReleaseUUID] = true
	}
	var newest *storedRelease
	if i := slices.IndexFunc(releases, func(r *storedRelease) bool { return !r.Yanked && rolledOut[r.UUID] }); i >= 0 {
		newest = releases[i]
		summary.NewestReleaseUUID, summary.NewestVersion = newest.UUID, newest.Version
		summary.HostsBehindNewest = summary.Machines - summary.Unassigned - placedOn[newest.UUID]
	}
	for _, r := range releases {
		if placedOn[r.UUID] == 0 {
			continue
		}
		summary.Releases = append(summary.Releases, protocol.ReleaseCount{UUID: r.UUID, Version: r.Version, Yanked: r.Yanked, Machines: placedOn[r.UUID]})
		if newest != nil {
			summary.WorstRevisionLagSeconds = max(summary.WorstRevisionLagSeconds, int64(newest.CommittedAt.Sub(r.CommittedAt).Seconds()))
		}
	}
	if placedOn[""] > 0 {
		summary.Releases = append(summary.Releases, protocol.ReleaseCount{Machines: placedOn[""]})
	}
}
