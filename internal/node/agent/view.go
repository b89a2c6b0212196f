package agent

import (
	"slices"

	"kedge/internal/node/agent/state"
	"kedge/internal/protocol"
)

// view is the state of every resource: the last whole pass, brought up to date by the repairs since.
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

// update reports whether a partial pass changed the state of any resource.
func (v *view) update(pass protocol.Pass) bool {
	changed := pass.HostState == protocol.HostAwaitingReboot && !v.reboot
	v.reboot = v.reboot || changed
	for _, unit := range pass.Resources {
		i, known := v.index[unit.Ref]
		if !known || unit.State == protocol.UnitSkipped {
			continue
		}
		// A mere look at what could not be repaired is no improvement.
		if was := v.Resources[i].State; was != unit.State && (was != protocol.UnitFailed || unit.State != protocol.UnitDrifted) {
			unit.Diff = ""
			v.Resources[i], changed = unit, true
		}
	}
	if changed {
		v.Pass = protocol.NewPass(v.Host, v.Digest, v.Resources, v.reboot)
	}
	return changed
}
