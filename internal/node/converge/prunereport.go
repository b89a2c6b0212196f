package converge

import (
	"cmp"
	"slices"
	"strings"

	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// unitStates are in the order in which one hides another.
var unitStates = []protocol.UnitState{protocol.UnitConverged, protocol.UnitDrifted, protocol.UnitSkipped, protocol.UnitBlocked, protocol.UnitFailed}

// reportReleases gives each pruned resource one unit, ahead of the others. One that is still declared has its own.
func (p *pass) reportReleases() {
	units := map[string]*protocol.Unit{}
	for i := range p.units {
		units[p.units[i].Ref] = &p.units[i]
	}
	pruned := make([]protocol.Unit, 0, len(p.releases))
	counts := map[string]int{}
	for _, r := range p.releases {
		p.unsettled = p.unsettled || !r.done
		unit := r.unit
		if unit.State == "" || unit.State == protocol.UnitConverged && !unit.Changed() && unit.Reason == "" {
			continue
		}
		// Each part of a paused resource is skipped for the same reason.
		if first := units[unit.Ref]; first != nil && unit.State == protocol.UnitSkipped && strings.HasSuffix(first.Reason, unit.Reason) && first.State == unit.State {
			continue
		}
		const most = 10
		if counts[unit.Ref]++; r.done && counts[unit.Ref] > most {
			unit.Reason = map[int]string{most + 1: "and more"}[counts[unit.Ref]]
		} else if counts[unit.Ref] == 1 && r.trigger == resource.NoTrigger {
			unit.Reason = "no longer declared: " + unit.Reason
		}
		if first := units[unit.Ref]; first != nil {
			mergeUnit(first, unit)
		} else {
			pruned = append(pruned, unit)
			units[unit.Ref] = &pruned[len(pruned)-1]
		}
	}
	p.units = append(pruned, p.units...)
}

// mergeUnit adds to a resource's unit what else was done for it.
func mergeUnit(into *protocol.Unit, more protocol.Unit) {
	if more.Changed() && into.Action != more.Action {
		into.Action = protocol.ActionUpdate
	}
	if slices.Index(unitStates, more.State) > slices.Index(unitStates, into.State) {
		into.State = more.State
	}
	into.Reason, into.Diff, into.LocalDiff = join(into.Reason, more.Reason), into.Diff+more.Diff, into.LocalDiff || more.LocalDiff
	into.Kept, into.DurationMS = commonPath(more.Kept, cmp.Or(into.Kept, more.Kept)), into.DurationMS+more.DurationMS
	for _, ref := range more.Triggers {
		if !slices.Contains(into.Triggers, ref) {
			into.Triggers = append(into.Triggers, ref)
		}
	}
}
