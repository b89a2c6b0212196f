package rollout

import (
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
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
	// NoRevert means that the machine must not go back from the work, even if it fails.
	NoRevert bool
	// View is what to render the work through.
	View revision.View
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
	p := t.plan(n)
	told := p.instruction(n.Machine)
	decision.Action, decision.Work, decision.NeedsOffer, decision.View = told.action, told.work, told.needsOffer, p.view
	decision.Retry = n.RetryGeneration != 0 && n.RetryGeneration == told.work.Generation
	if last := n.lastOffer(); told.work == last.WorkID {
		decision.Prune, decision.NoRevert = last.Prune, last.NoRevert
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
	// An offer can push an old failure out of the machine's row, and so call for one more.
	for range 2 {
		p := t.plan(n)
		if p.queued || !p.unrecorded(n.Machine) {
			break
		}
		if p.action == Take {
			n.Given = p.target
		}
		if p.fresh {
			_, ahead := f.ahead(n.Machine)
			n.addOffer(t.offerOf(n.Machine, &p), ahead, now)
		}
		f.see(n, now)
	}
	return f.Assign(machineUUID, now)
}

// offerOf describes the work of a plan.
func (t *terms) offerOf(m *Machine, p *plan) Offer {
	offer := Offer{
		WorkID: p.work, Revision: t.fleet.staged.revision, Other: p.work.ReleaseUUID == m.Applied.ReleaseUUID,
		Excused: m.Result.Failed && m.Result.Change == 0, Interim: p.interim, NoRevert: t.lacksImmediate(m, 0),
	}
	if p.trial != nil {
		offer.Trial, offer.Excused = p.trial.Number, !offer.Other || m.failingBefore(p.trial)
	}
	return offer
}

func (m *Machine) addOffer(offer Offer, ahead bool, now time.Time) {
	work := offer.WorkID
	prune := m.PruneGeneration != 0 && m.PruneGeneration == work.Generation
	// Work that comes round again gets a new generation. Otherwise an old result could pass for a new one,
	// and an agent that still has that work would see nothing to do.
	if work == m.Applied || m.offerIndex(work) >= 0 || ahead {
		if m.RetryGeneration != 0 && m.RetryGeneration == work.Generation {
			m.RetryGeneration++
		}
		m.GenerationOffset++
		work.Generation++
	}
	if prune {
		m.PruneGeneration = work.Generation
	}
	// The times of offers never fall, whatever the replicas' clocks say, or the machine would seem to be ahead.
	at := later(now, m.lastOffer().At)
	if ahead {
		m.Overtaken, at = true, later(at, time.UnixMilli(m.Agent.OfferedAtMS))
	}
	offer.WorkID, offer.At, offer.Prune = work, at, prune
	m.Offers = append(m.Offers, offer)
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
	var other, takenBack bool
	var change int64
	if index >= 0 {
		offer := &n.Offers[index]
		offer.Other = offer.Other || result.ReleaseUUID == n.Applied.ReleaseUUID && result.WorkID != n.Applied
		other, change = offer.Other, f.settleChanges(n, *offer, failed, now)
		takenBack = change != 0 && change == offer.Trial && f.takesBack(n.Machine, f.staged.all[change])
		n.settleOffer(index, failed, now)
	}
	if result.ReleaseUUID != n.Given.ReleaseUUID {
		return false
	}
	n.Result = Result{
		ID: result.ID, ReleaseUUID: result.ReleaseUUID, Generation: result.Generation,
		Failed: failed, Latched: failed && result.Latched, Other: other, Change: change, TakenBack: takenBack,
	}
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
		} else if !offer.Succeeded && !offer.Interim {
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
	offer.Succeeded, offer.Failed, offer.Prune = !failed, failed, offer.Prune && failed
	if failed {
		m.FailedRevision = max(m.FailedRevision, offer.Revision)
		return
	}
	if m.Overtaken {
		m.Agent.ReleaseUUID = offer.ReleaseUUID // until it polls again, it would seem to be ahead once more
	}
	// The machine has moved past the earlier offers, so a late word on them means nothing.
	m.Applied, m.Overtaken = offer.WorkID, m.Overtaken && index < len(m.Offers)-1
	m.AppliedRevision = offer.Revision
	m.Offers = slices.Delete(m.Offers, 0, index)
}
