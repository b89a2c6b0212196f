package rollout

import (
	"slices"
	"time"

	"kedge/internal/protocol"
)

// Action is what a machine is told to do.
type Action int

// The actions.
const (
	// Keep sends no work: the machine goes on with exactly what it has.
	Keep Action = iota
	// Stay sends current values for the release on disk, and no pull credential.
	Stay
	// Take sends a release, its values and a pull credential.
	Take
)

// Decision is what a machine is told.
type Decision struct {
	Action Action
	// Work is empty for Keep.
	Work protocol.WorkID
	// Prune means that the work removes the machine's leftovers.
	Prune bool
	// Retry is as in protocol.Work.
	Retry bool
	// NeedsOffer means that this must not be sent: call Offer, store the changes, and send what it returned.
	NeedsOffer bool
	// Pause is the server's. The agent knows of a local one itself.
	Pause     protocol.Pause
	OnFailure protocol.OnFailure
	Yanked    []string
}

// maxOffers bounds the offers remembered for a machine that reports on none of them.
const maxOffers = 8

// Assign decides what a machine is told now.
func (f *Fleet) Assign(machineUUID string, now time.Time) Decision {
	n := f.machines[machineUUID]
	if n == nil {
		return Decision{}
	}
	t := f.terms(n.cell, now)
	decision := Decision{Pause: f.PauseOf(n.Machine), Yanked: f.yankedFor(n.Machine)}
	if t.ring != nil {
		decision.OnFailure = t.ring.OnFailure
	}
	if p := t.plan(n); !p.queued {
		decision.Action, decision.Work, decision.NeedsOffer = p.action, p.work, p.unrecorded(n.Machine)
		decision.Prune = p.work == n.lastOffer().WorkID && n.lastOffer().Prune
		decision.Retry = n.RetryGeneration != 0 && n.RetryGeneration == p.work.Generation
	}
	return decision
}

func (f *Fleet) yankedFor(m *Machine) (yanked []string) {
	add := func(uuid string) {
		if release := f.releases[uuid]; release != nil && release.Yanked && !slices.Contains(yanked, uuid) {
			yanked = append(yanked, uuid)
		}
	}
	add(m.Given.ReleaseUUID)
	add(m.Applied.ReleaseUUID)
	for _, offer := range m.Offers {
		add(offer.ReleaseUUID)
	}
	slices.Sort(yanked)
	return yanked
}

// Offer decides afresh what a machine is told, and records it. The result never has NeedsOffer.
func (f *Fleet) Offer(machineUUID string, now time.Time) Decision {
	n := f.machines[machineUUID]
	if n == nil {
		return Decision{}
	}
	t := f.terms(n.cell, now)
	if p := t.plan(n); !p.queued && p.unrecorded(n.Machine) {
		if p.action == Take {
			n.Given = p.target
		}
		if p.fresh {
			n.addOffer(p.work, now)
		}
		f.see(n, now)
	}
	return f.Assign(machineUUID, now)
}

func (m *Machine) addOffer(work protocol.WorkID, now time.Time) {
	prune := m.PruneGeneration != 0 && m.PruneGeneration == work.Generation
	// Work that comes round again gets a new generation. Otherwise an old result could pass for a new one,
	// and an agent that still has that work would see nothing to do.
	if work == m.Applied || m.offerIndex(work) >= 0 {
		if m.RetryGeneration != 0 && m.RetryGeneration == work.Generation {
			m.RetryGeneration++
		}
		m.GenerationOffset++
		work.Generation++
	}
	if prune {
		m.PruneGeneration = work.Generation
	}
	m.Offers = append(m.Offers, Offer{WorkID: work, At: now, Prune: prune})
	m.Offers = slices.Delete(m.Offers, 0, max(0, len(m.Offers)-maxOffers))
	if slot := m.Slot; slot != nil {
		// A machine that was merely late for its turn is not stuck on any work.
		slot.Stalled = slot.Stalled && slot.Started
		slot.Started, slot.Since, slot.PausedAt = true, now, time.Time{}
	}
}

// Record takes a machine's results, oldest first, and reports whether this one now gates: whether it has
// become Machine.Result. A result for work that the machine was not offered counts for nothing.
func (f *Fleet) Record(machineUUID string, result protocol.Result, now time.Time) (gates bool) {
	n := f.machines[machineUUID]
	if n == nil {
		return false
	}
	index := n.offerIndex(result.WorkID)
	if index < 0 && (result.WorkID != n.Applied || result.ReleaseUUID == "") {
		return false
	}
	f.see(n, now)
	if slices.Contains(protocol.HostStates, result.Pass.HostState) {
		n.HostState = result.Pass.HostState
	}
	if result.Observed {
		return false
	}
	failed := !Succeeded(result)
	if index >= 0 {
		n.settleOffer(index, failed, now)
	}
	if result.ReleaseUUID != n.Given.ReleaseUUID {
		return false
	}
	n.Result = Result{ID: result.ID, ReleaseUUID: result.ReleaseUUID, Generation: result.Generation, Failed: failed}
	if failed {
		f.spoilSoak(n)
	}
	return true
}

// Succeeded reports whether a pass ran and nothing in it failed.
func Succeeded(result protocol.Result) bool {
	switch result.Pass.Outcome {
	case protocol.OutcomeConverged, protocol.OutcomeChanged, protocol.OutcomeDrifted:
		return result.Pass.HostState != protocol.HostFailed
	default:
		return false
	}
}

func (m *Machine) settleOffer(index int, failed bool, now time.Time) {
	offer := &m.Offers[index]
	if slot := m.Slot; slot != nil && slot.Started && index == len(m.Offers)-1 {
		if failed {
			slot.Failed = true
		} else if !offer.Succeeded {
			*slot = Slot{Started: true, Since: now, Sequence: slot.Sequence}
		}
	}
	// A failure answers the request too, or it would lie in wait for the next change of a label.
	if offer.Generation == m.PruneGeneration {
		m.PruneGeneration = 0
		for i := index + 1; i < len(m.Offers); i++ {
			m.Offers[i].Prune = false
		}
	}
	offer.Succeeded, offer.Prune = !failed, offer.Prune && failed
	if !failed {
		// The machine has moved past the earlier offers, so a late word on them means nothing.
		m.Applied = offer.WorkID
		m.Offers = slices.Delete(m.Offers, 0, index)
	}
}
