package agent

import (
	"slices"

	"kedge/internal/node/agent/state"
	"kedge/internal/protocol"
)

// view is the state of every resource: the last whole pass, brought up to date by the repairs since.
// It never changes once it is made.
type view struct {
	state.LastPass
	index  map[string]int
	reboot bool
}

func newView(last state.LastPass) *view {
	last.Resources = slices.Clone(last.Resources)
	v := &view{LastPass: last, index: make(map[string]int, len(last.Resources)), reboot: last.HostState == protocol.HostAwaitingReboot}
	for i, unit := range last.Resources {
		v.index[unit.Ref] = i
		v.Resources[i].Diff = ""
	}
	return v
}

// with returns the view after a partial pass: v itself, unless the state of a resource has changed.
func (v *view) with(pass protocol.Pass, crashing []string) *view {
	var changed []protocol.Unit
	for _, unit := range pass.Resources {
		i, known := v.index[unit.Ref]
		if !known || unit.State == protocol.UnitSkipped {
			continue
		}
		// A mere look at what could not be repaired is no improvement.
		if was := v.Resources[i].State; was != unit.State && (was != protocol.UnitFailed || unit.State != protocol.UnitDrifted) {
			changed = append(changed, unit)
		}
	}
	reboot := v.reboot || pass.HostState == protocol.HostAwaitingReboot
	if len(changed) == 0 && reboot == v.reboot {
		return v
	}
	next, units := *v, slices.Clone(v.Resources)
	for _, unit := range changed {
		unit.Diff = ""
		units[v.index[unit.Ref]] = unit
	}
	next.Pass, next.reboot = protocol.NewPass(v.Host, v.Digest, units, reboot), reboot
	next.Leftovers, next.Crashing = v.Leftovers, crashing
	return &next
}
