package rollout

import (
	"slices"

	"kedge/internal/protocol"
)

func (f *Fleet) sharedGeneration(at placement) int64 {
	return f.reapplies.Environments[at.environment] + f.reapplies.Rings[at.ring]
}

// ReapplyMachine makes a machine apply its work again.
func (f *Fleet) ReapplyMachine(machineUUID string) {
	if n := f.machines[machineUUID]; n != nil {
		n.GenerationOffset++
		f.saveMachine(n)
	}
}

// retry makes a machine try its failed work again.
func (f *Fleet) retry(n *node) {
	n.RetryGeneration = f.sharedGeneration(placementOf(n.Machine)) + n.GenerationOffset + 1
	f.ReapplyMachine(n.UUID)
}

// ReapplyRing makes a ring's machines apply their work again, and returns them.
func (f *Fleet) ReapplyRing(slug string) []*Machine {
	set(&f.reapplies.Rings, slug, f.reapplies.Rings[slug]+1)
	return f.reapplied(func(m *Machine) bool { return m.Ring == slug })
}

// ReapplyEnvironment makes an environment's machines apply their work again, and returns them.
func (f *Fleet) ReapplyEnvironment(slug string) []*Machine {
	set(&f.reapplies.Environments, slug, f.reapplies.Environments[slug]+1)
	return f.reapplied(func(m *Machine) bool { return m.Environment == slug })
}

func (f *Fleet) reapplied(inScope func(*Machine) bool) (machines []*Machine) {
	f.changes.reapplies = true
	f.touchAll()
	for _, n := range f.machines {
		if inScope(n.Machine) && !n.Retired {
			machines = append(machines, n.Machine)
		}
	}
	return machines
}

// Prune has the reapply that a machine has just been given remove its leftovers. The request is kept with
// the machine, not its ring, so that no newcomer inherits it.
func (f *Fleet) Prune(machineUUID string) {
	if n := f.machines[machineUUID]; n != nil && len(n.Offers) > 0 && !n.TooOldToPrune() {
		n.PruneGeneration = f.sharedGeneration(placementOf(n.Machine)) + n.GenerationOffset
		f.saveMachine(n)
	}
}

// TooOldToPrune reports whether the machine may have leftovers, and an agent that cannot remove them.
func (m *Machine) TooOldToPrune() bool {
	return len(m.Offers) > 0 && !slices.Contains(m.Agent.Features, protocol.FeaturePrune)
}
