package rollout

import (
	"time"

	"kedge/internal/protocol"
)

// SilentAfter is how long a machine goes unheard, while the service is up, before it counts as silent.
const SilentAfter = 10 * time.Minute

// Join adds a new machine, and keeps the pointer. The caller fills in its identity, placement and Ephemeral.
func (f *Fleet) Join(m *Machine, now time.Time) {
	m.LastSeen, m.PlacedIn = now, f.staged.revision
	m.GenerationOffset = -f.sharedGeneration(placementOf(m))
	f.PutMachine(m)
	f.saveMachine(f.machines[m.UUID])
}

// Replace is Join for a machine that takes over the UUID of old, which it may or may not have rebuilt.
func (f *Fleet) Replace(old, m *Machine, now time.Time) {
	f.Join(m, now)
	// An agent that has kept its disk would not run, and so not report, work that it has already done.
	m.GenerationOffset += f.sharedGeneration(placementOf(old)) + old.GenerationOffset + 1
	// Rebuilding a holder does not bring it back up, so the line goes on waiting for it.
	if slot := old.Slot; slot != nil && slot.Started && placementOf(old) == placementOf(m) {
		m.Slot = &Slot{Started: true, Since: now, Failed: slot.Failed, Stalled: slot.Stalled}
	}
}

// Place moves a machine; an empty slug unassigns it. A move frees its slot and keeps its generation.
// It withdraws a request to prune, which was made for the old place, and the changes that it had tried there.
func (f *Fleet) Place(machineUUID, environment, ring string) {
	n, to := f.machines[machineUUID], placement{environment, ring}
	if n == nil || placementOf(n.Machine) == to {
		return
	}
	n.GenerationOffset += f.sharedGeneration(placementOf(n.Machine)) - f.sharedGeneration(to)
	f.leaveCell(n)
	n.Environment, n.Ring, n.Slot, n.PruneGeneration, n.Picked = environment, ring, nil, 0, 0
	n.Parts, n.PlacedIn = nil, f.staged.revision
	for i := range n.Offers {
		n.Offers[i].Trial, n.Offers[i].Moved = 0, true
	}
	f.enterCell(n)
	f.saveMachine(n)
}

// SetPause sets or clears a machine's own breaker.
func (f *Fleet) SetPause(machineUUID string, pause protocol.Pause) {
	if n := f.machines[machineUUID]; n != nil {
		n.Pause = pause
		f.saveMachine(n)
	}
}

// SetDisconnected notes that a machine's poll was cut off, or that it is back.
func (f *Fleet) SetDisconnected(machineUUID string, disconnected bool) {
	if n := f.machines[machineUUID]; n != nil && n.Disconnected != disconnected {
		n.Disconnected = disconnected
		f.saveMachine(n)
	}
}

// Heard notes a poll. Call it when the status differs from Machine.Agent or the machine is retired, and
// often enough otherwise that LastSeen of a connected machine is never SilentAfter old.
func (f *Fleet) Heard(machineUUID string, status protocol.AgentStatus, now time.Time) {
	if n := f.machines[machineUUID]; n != nil {
		n.Agent, n.Disconnected = status, false
		f.see(n, now)
	}
}

func (f *Fleet) see(n *node, now time.Time) {
	n.LastSeen = later(n.LastSeen, now)
	if n.Retired {
		n.Retired = false
		f.announceMachine(n, EventRejoined, "is back, and has rejoined the fleet")
	}
	f.saveMachine(n)
}

// silentAt is when the machine counts as silent unless it is heard first.
func (f *Fleet) silentAt(m *Machine) time.Time {
	return later(m.LastSeen, f.inputs.UpSince).Add(SilentAfter)
}

// retirable reports whether silence is all that it would take to retire the machine. One that the running
// release may have killed stays, to gate it; one that an earlier release killed must not hold up the fix.
func (f *Fleet) retirable(m *Machine) bool {
	if !m.Ephemeral || m.Retired || m.Slot != nil && m.Slot.Started {
		return false
	}
	if r := f.running(); r != nil {
		return m.Given.ReleaseUUID != r.ReleaseUUID
	}
	return !m.Result.Failed
}

// PauseOf returns the server's pause that covers a machine: its own, else its ring's, else its environment's.
func (f *Fleet) PauseOf(m *Machine) protocol.Pause {
	if m.ConfigPaused {
		return m.Pause
	}
	return f.sharedPause(placementOf(m))
}

func (f *Fleet) sharedPause(at placement) protocol.Pause {
	if ring := f.rings[at.ring]; ring != nil && ring.ConfigPaused {
		return ring.Pause
	}
	if env := f.environments[at.environment]; env != nil && env.ConfigPaused {
		return env.Pause
	}
	return protocol.Pause{}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
