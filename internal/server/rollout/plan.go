package rollout

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// Bucket is a machine's place in [0, 100) for a release. It is eligible once the ladder has opened past it.
func Bucket(machineUUID, releaseUUID string) int {
	var buffer [80]byte
	sum := sha256.Sum256(append(append(append(buffer[:0], machineUUID...), ':'), releaseUUID...))
	return int(binary.BigEndian.Uint64(sum[:]) % 100)
}

// terms is all that the machines of one cell have in common at one moment.
type terms struct {
	fleet *Fleet
	now   time.Time
	// env and ring are both nil unless the cell has both.
	env        *environment
	ring       *protocol.Ring
	paused     bool
	open       bool
	generation int64
	running    admission
	// catchUp is the last servable release that cleared the environment and did not halt the ring.
	catchUp Given
}

// admission is how far one rollout has come in one cell. The zero value admits nobody.
type admission struct {
	release                string
	fixes                  string
	sequence               int64
	passed, active, halted bool
	// entered means that the rings that this one comes after have applied.
	entered bool
	pct     int
}

func (f *Fleet) terms(c *cell, now time.Time) terms {
	t := terms{fleet: f, now: now, paused: f.sharedPause(c.placement).ConfigPaused, generation: f.sharedGeneration(c.placement)}
	env, ring := f.environments[c.environment], f.rings[c.ring]
	if env == nil || ring == nil {
		return t
	}
	t.env, t.ring, t.open = env, ring, env.atRest.open(atStart, now)
	if r := f.running(); r != nil && f.servable(r.ReleaseUUID) {
		t.running = t.admission(r)
	}
	for _, cleared := range slices.Backward(f.cleared[env.UUID]) {
		if r := cleared.rollout; f.servable(r.ReleaseUUID) && !r.halted(ring.Slug) {
			t.catchUp = Given{r.ReleaseUUID, cleared.sequence}
			break
		}
	}
	return t
}

func (t *terms) admission(r *Rollout) admission {
	a := admission{release: r.ReleaseUUID, sequence: r.Sequence}
	if t.env == nil {
		return a
	}
	if release := t.fleet.releases[r.ReleaseUUID]; release != nil {
		a.fixes = release.Fixes
	}
	a.passed, a.active, a.halted = r.passed(t.env), r.activeIn(t.env), r.halted(t.ring.Slug)
	_, a.entered = r.enteredRing(t.env, t.ring)
	a.pct = r.Stages[t.env.UUID].Reached[t.ring.Slug]
	return a
}

// elects reports whether the machine's turn has come, whatever else may hold it back.
func (a *admission) elects(n *node) bool {
	if !a.active {
		return a.passed
	}
	stuck := n.Slot != nil && n.Slot.Started && (n.Slot.Failed || n.Slot.Stalled)
	return n.bucket(a.release) < a.pct || n.Given.Sequence == a.sequence || n.Picked == a.sequence ||
		a.entered && (a.repairs(n.Machine) || stuck)
}

// repairs reports whether the release is a hotfix for one that the machine applied or failed on.
func (a *admission) repairs(m *Machine) bool {
	return a.fixes != "" && (m.Applied.ReleaseUUID == a.fixes || m.Result.ReleaseUUID == a.fixes)
}

func (t *terms) pauses(m *Machine) bool { return t.paused || m.ConfigPaused || m.Agent.LocalPause }

// heedsSilence reports whether a machine's silence decides anything here.
func (t *terms) heedsSilence() bool {
	return t.env != nil && (t.env.OfflineTolerancePct > 0 || t.ring.Waves)
}

func (t *terms) capped() bool { return t.ring != nil && t.ring.MaxInFlight > 0 }

// plan is what a machine should run, and what it can be told now.
type plan struct {
	// target is the release that it should take, if any. A pause, err or shut may keep it from doing so.
	target Given
	// err is why the values do not render: the target's or, without one, those of the release on disk.
	err  error
	shut bool // the maintenance windows are closed
	// keeps means that the machine is ahead of the database, and that no later rollout has reached it.
	keeps bool

	action Action
	work   protocol.WorkID
	// view is what the work is rendered through, and trial the change that it tries, if any.
	view  revision.View
	trial *change
	// interim is as in an Offer. held means that the windows keep it from catching up with a change.
	interim, held bool
	// fresh means that the work is new to the machine. needsSlot and queued then say that it takes a slot,
	// and that the machine has none.
	fresh, needsSlot, queued bool
	// booked means that it is from knownPlan, and was not worked out just now.
	booked bool
}

// unrecorded reports whether the machine's row must change before it is sent the work.
func (p *plan) unrecorded(m *Machine) bool { return p.fresh || p.action == Take && p.target != m.Given }

// instruction is the part of a plan that a machine gets to see.
type instruction struct {
	action     Action
	work       protocol.WorkID
	needsOffer bool
}

func (p *plan) instruction(m *Machine) instruction {
	if p.queued {
		return instruction{}
	}
	return instruction{p.action, p.work, p.unrecorded(m)}
}

// keep drops the work.
func (p *plan) keep() { p.action, p.work, p.view, p.trial = Keep, protocol.WorkID{}, nil, nil }

// plan is the one answer to what a machine runs: assignments, the status and every gate rest on it.
func (t *terms) plan(n *node) (p plan) {
	if t.env == nil || n.Retired {
		return p
	}
	if p.target = t.target(n); t.fleet.outdatedFor(n.Machine, p.target.ReleaseUUID) {
		return plan{keeps: true}
	}
	if t.pauses(n.Machine) {
		return p
	}
	onDisk := n.onDisk()
	if t.choose(&p, n, onDisk); p.action == Keep {
		return p
	}
	if p.trial == nil {
		if p.held = t.awaitsWindow(n.Machine, p.work); p.held {
			p.keep()
			return p
		}
	}

	last := n.lastOffer()
	// After a revert the machine is back on work that it has done. To offer that anew would let its
	// success stand in for the work that failed, and free the slot.
	reverted := p.action == Stay && p.work == n.Applied &&
		last.ReleaseUUID == n.Given.ReleaseUUID && last.ReleaseUUID != onDisk
	_, ahead := t.fleet.ahead(n.Machine)
	p.fresh = p.work != last.WorkID && !reverted || ahead || p.trial != nil && !last.tries(p.trial)
	p.needsSlot = p.fresh && t.capped() && !n.bootsInto(p.work.ReleaseUUID)
	// An offline machine would keep its turn for a slot, and so hold up every later change.
	if p.needsSlot && t.offline(n.Machine) && onlyValuesDiffer(p.work, last.WorkID) && (n.Slot == nil || !n.Slot.Started) {
		p.keep()
		p.fresh, p.needsSlot = false, false
	}
	p.queued = p.needsSlot && n.Slot == nil
	return p
}

// choose picks the work: the target if the machine can take it now, or else the release on disk.
func (t *terms) choose(p *plan, n *node, onDisk string) {
	o := t.outlook(n)
	if release := p.target.ReleaseUUID; release != "" {
		p.shut = !t.open && release != onDisk
		if t.take(p, n.Machine, &o); p.err == nil && !p.shut {
			if !t.valuesFirst(n.Machine, p, &o) {
				p.action = Take
				return
			}
			p.interim = n.Given.ReleaseUUID != n.Applied.ReleaseUUID
		}
	}
	if p.keep(); !t.fleet.keepsWork(n.Machine) {
		t.stay(p, n.Machine, onDisk, &o)
	}
}

// take renders the target.
func (t *terms) take(p *plan, m *Machine, o *outlook) {
	release := p.target.ReleaseUUID
	if o.unfit != nil && (o.trial == nil || !m.excusedFrom(o.unfit)) {
		// A change that the machine's release cannot render can be tried only with another. If that cannot either,
		// the machine is errored, unless the release is a hotfix.
		err := t.fill(p, m, release, o.unfit)
		if err == nil {
			return
		}
		if t.fleet.releases[release].Fixes == "" {
			p.err = fmt.Errorf("with change %d, which can be undone: %w", o.unfit.Number, err)
			return
		}
	}
	p.err = t.fill(p, m, release, o.trialOn(m, release))
}

// trialOn is the change to try on a release. One that is new to the machine carries none. One that has failed on it
// may be what it runs, and so gets each change once.
func (o *outlook) trialOn(m *Machine, release string) *change {
	if o.trial == nil || release == m.Applied.ReleaseUUID || m.failedOn(release) && !m.excusedFrom(o.trial) {
		return o.trial
	}
	return nil
}

func (m *Machine) failedOn(release string) bool {
	return m.Result.Failed && m.Result.ReleaseUUID == release
}

// valuesFirst reports whether the machine's last good release gets its values before the machine takes another.
// If that other one fails, the machine goes back to its last good work, which must have them by then.
func (t *terms) valuesFirst(m *Machine, p *plan, o *outlook) bool {
	switch release := p.target.ReleaseUUID; {
	case release == m.Applied.ReleaseUUID || m.onDisk() != m.Applied.ReleaseUUID || !t.admitted(m.onDisk()) || t.fleet.keepsWork(m):
		return false
	case o.hurried:
		return true
	case m.failedOn(release):
		// Without any change, the values that it lacks are from a server that had none. An upgrade moves no machine.
		return t.fleet.staged.number > 0 && t.untried(m, t.fleet.view(m, t.env, o.trial))
	default:
		return o.trial != nil && m.trying(o.trial) && t.fleet.releases[release].Fixes == ""
	}
}

// target is the running release once it is the machine's turn, or else the one to catch up with.
// Neither is ever from before the release that the machine was last given.
func (t *terms) target(n *node) Given {
	switch {
	case !t.running.halted && t.running.elects(n):
		return Given{t.running.release, t.running.sequence}
	case t.catchUp.Sequence > n.Given.Sequence:
		return t.catchUp
	case t.catchUp.ReleaseUUID == n.Given.ReleaseUUID:
		return n.Given
	default:
		return Given{}
	}
}

// stay refreshes the release on disk, provided that it may be given this environment's values.
func (t *terms) stay(p *plan, m *Machine, release string, o *outlook) {
	if !t.admitted(release) {
		return
	}
	if err := t.fill(p, m, release, o.trialOn(m, release)); err == nil {
		p.action = Stay
	} else if p.target == (Given{}) {
		p.err = err
	}
}

// fill gives a plan the work of a release, with a change on trial unless that is nil.
func (t *terms) fill(p *plan, m *Machine, release string, trial *change) (err error) {
	p.view, p.trial = t.fleet.view(m, t.env, trial), trial
	if p.work, err = t.work(m, release, p.view); err != nil {
		p.keep()
	}
	return err
}

func (t *terms) admitted(release string) bool {
	r := t.fleet.byRelease[release]
	return r != nil && t.fleet.releases[release] != nil && r.Stages[t.env.UUID].Admitted
}

func (t *terms) work(m *Machine, release string, view revision.View) (protocol.WorkID, error) {
	rendering, err := t.fleet.inputs.Render(m, release, view)
	if err != nil {
		return protocol.WorkID{}, err
	}
	return protocol.WorkID{ReleaseUUID: release, ValuesHash: rendering.Hash, Generation: t.generation + m.GenerationOffset}, nil
}
