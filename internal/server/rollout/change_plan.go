package rollout

import (
	"cmp"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// view is what a machine is given for good, and with it the changes on trial.
func (f *Fleet) view(m *Machine, env *environment, trials ...*change) (view revision.View) {
	// The newest is taken back first, since only the oldest knows whether the maps that they share were there.
	for _, c := range slices.Backward(f.staged.of(m)) {
		if !c.staged() || slices.Contains(trials, c) || !c.covers(placementOf(m)) || m.has(c, env) || f.holdsFailure(m, c) {
			continue
		}
		view = append(view, c.overlay(true))
		for _, number := range c.Supersedes {
			if old := f.staged.all[number]; m.has(old, env) || f.holdsFailure(m, old) {
				view = append(view, old.overlay(false))
			}
		}
	}
	return view
}

// has reports whether a machine is given a change for good. The environment may be nil.
func (m *Machine) has(c *change, env *environment) bool {
	if applied := m.part(c.Number).State == PartApplied; applied || env == nil || c.givenIn(env) == 0 {
		return applied
	}
	// That it altered nobody says nothing of a newcomer, who is spared a change that has come to a stop.
	stage := c.Stages[env.UUID]
	return stage.Exit != ExitSkipped || m.PlacedIn < stage.LeftIn || c.Status == protocol.ChangeRunning
}

func (c *change) overlay(reverse bool) revision.Overlay {
	return revision.Overlay{Number: c.Number, Patch: &c.Patch, Reverse: reverse}
}

// basis is the release on which a change is judged to alter a machine: the last that applied or, if none has, that
// failed. It goes by results, since what an agent says of its disk swings with each retry of a release that fails.
func (t *terms) basis(m *Machine) string {
	if release := cmp.Or(m.Applied.ReleaseUUID, m.Result.ReleaseUUID); t.env != nil && t.admitted(release) {
		return release
	}
	return ""
}

// effect reports whether a change alters a machine. err is set if the machine's values render only without it.
// Nothing alters a machine that only observes, or that is ahead of the database. If the latter held a change, the
// rollout that reaches it would bring the values of the backup.
func (t *terms) effect(m *Machine, c *change) (alters bool, err error) {
	if t.basis(m) == "" || m.Agent.Observing || t.fleet.keepsWork(m) || !c.covers(placementOf(m)) {
		return false, nil
	}
	from, to := t.sides(m, c)
	before, wasErr := t.fleet.inputs.Render(m, t.basis(m), from)
	after, err := t.fleet.inputs.Render(m, t.basis(m), to)
	if wasErr != nil {
		return err == nil, nil
	}
	return err != nil || before.Manifest != after.Manifest, err
}

// sides are a machine's views without a change, and with it.
func (t *terms) sides(m *Machine, c *change) (from, to revision.View) {
	switch now := t.fleet.view(m, t.env); {
	case c.Status == protocol.ChangeUndone:
		return append(slices.Clip(now), c.overlay(false)), now
	case !c.staged() || m.has(c, t.env):
		return append(slices.Clip(now), c.overlay(true)), now
	default:
		return now, t.fleet.view(m, t.env, c)
	}
}

// outOfReach is the state of a machine that a change has no effect on only because the machine can be given
// nothing. It is empty for any other. If the values do not render, there is no telling what the change would do.
func (t *terms) outOfReach(m *Machine, c *change, p *plan) protocol.MachineState {
	release, cutOff := m.Applied.ReleaseUUID, t.basis(m) == "" || t.fleet.keepsWork(m)
	if !cutOff && p.err == nil && !t.pauses(m) || t.fleet.releases[release] == nil || m.Agent.Observing || !c.covers(placementOf(m)) {
		return ""
	}
	from, to := t.sides(m, c)
	before, wasErr := t.fleet.inputs.Render(m, release, from)
	after, err := t.fleet.inputs.Render(m, release, to)
	switch {
	case cutOff && (before.Manifest != after.Manifest || (wasErr == nil) != (err == nil)):
		return protocol.MachineWaiting
	// One that changes the error may be one of several cures, which must not wait for each other.
	case !cutOff && wasErr != nil && err != nil && wasErr.Error() == err.Error():
		return protocol.MachineErrored
	}
	return ""
}

// offline machines are left out of waves.
func (t *terms) offline(m *Machine) bool {
	return m.Disconnected || !t.now.Before(t.fleet.silentAt(m))
}

// withheld reports whether the machine would not apply new values, even if it is online.
func (t *terms) withheld(m *Machine) bool {
	return t.pauses(m) || m.Agent.Observing || t.fleet.keepsWork(m)
}

// failingBefore reports whether the machine is failing for some other reason than this change, or than
// another's trial that it goes back from.
func (m *Machine) failingBefore(c *change) bool {
	return m.Result.Failed && !m.Result.TakenBack && !c.continues(m.Result.Change)
}

// takesBack reports whether a machine that has failed on a change is given its earlier values. c may be nil.
func (f *Fleet) takesBack(m *Machine, c *change) bool {
	return c == nil || !f.holdsFailure(m, c) && !m.has(c, f.environments[m.Environment])
}

// holdsFailure reports whether a machine keeps a change that it has failed on.
func (f *Fleet) holdsFailure(m *Machine, c *change) bool {
	if c.EndedIn != 0 || m.part(c.Number).State != PartFailed {
		return false
	}
	ring := f.rings[m.Ring]
	return ring != nil && ring.OnFailure == protocol.OnFailureHold
}

// excusedFrom reports whether the machine has failed on a change as it does on everything.
func (m *Machine) excusedFrom(c *change) bool {
	last := m.lastOffer()
	return m.part(c.Number).State == PartExcused && (m.Result.Failed || last.tries(c) && last.Failed)
}

func (o Offer) tries(c *change) bool { return o.Trial == c.Number && !o.Retried }

// trying reports whether the machine has been sent the change, and has yet to report on it.
func (m *Machine) trying(c *change) bool {
	last := m.lastOffer()
	return last.tries(c) && last.unanswered()
}

// chosen reports whether the machine's turn in a change has come, whatever else may hold it back.
func (t *terms) chosen(n *node, c *change) bool {
	if !c.activeIn(t.env) {
		return false
	}
	switch n.part(c.Number).State {
	case PartApplied, PartFailed:
		return false
	case PartPicked:
		return true
	case PartExcused:
		// It keeps the change until it is sent another, and tries again once it has recovered.
		return n.lastOffer().tries(c) || !n.Result.Failed
	}
	if n.trying(c) || n.failingBefore(c) {
		return true
	}
	pct := c.Stages[t.env.UUID].Reached[t.ring.Slug]
	return pct > 0 && c.bucket(n) < pct
}

func (c *change) bucket(n *node) int { return Bucket(n.UUID, c.UUID) }

// mayStart reports whether a machine that is chosen can be sent the change now.
func (t *terms) mayStart(n *node, c *change) bool {
	return n.lastOffer().tries(c) || (t.open || c.isSecret()) && !t.withheld(n.Machine) && !t.offline(n.Machine)
}

// outlook is what the changes mean for one machine's work.
type outlook struct {
	// settled is the view without any trial.
	settled revision.View
	// trial is the change that it should try. It tries one at a time, so that a failure has one cause.
	trial *change
	// unfit is a change in its environment with which its release does not render.
	unfit *change
	// hurried means that it has yet to try an immediate change, which goes before all else.
	hurried bool
}

func (t *terms) outlook(n *node) (o outlook) {
	changes := t.fleet.staged.of(n.Machine)
	if len(changes) == 0 {
		return o
	}
	o.settled = t.fleet.view(n.Machine, t.env)
	// One that it is in the middle of goes first, and one that it has failed on already last.
	rank := func(c *change) int {
		switch {
		case n.trying(c):
			return 0
		case !n.excusedFrom(c):
			return 1
		default:
			return 2
		}
	}
	for _, c := range changes {
		if !c.activeIn(t.env) || n.part(c.Number).State == PartApplied {
			continue
		}
		switch alters, err := t.effect(n.Machine, c); {
		case err != nil && o.unfit == nil:
			o.unfit = c
		case err == nil && alters && t.chosen(n, c) && t.mayStart(n, c) && (o.trial == nil || rank(c) < rank(o.trial)):
			o.trial = c
		}
	}
	if o.hurried = t.lacksImmediate(n.Machine, n.FailedRevision) && t.untried(n.Machine, o.settled); o.hurried {
		o.trial = nil
	}
	return o
}

// upToDate reports whether the machine's last good work has all that it is given for good.
func (t *terms) upToDate(m *Machine) bool {
	if t.env == nil || m.Applied.ReleaseUUID == "" {
		return false
	}
	rendering, err := t.fleet.inputs.Render(m, m.Applied.ReleaseUUID, t.fleet.view(m, t.env))
	return err == nil && rendering.Hash == m.Applied.ValuesHash
}

// untried reports whether a view gives the machine's last good release values that have neither applied nor failed.
func (t *terms) untried(m *Machine, view revision.View) bool {
	if !t.admitted(m.Applied.ReleaseUUID) {
		return false
	}
	work, err := t.work(m, m.Applied.ReleaseUUID, view)
	return err == nil && work.ValuesHash != m.Applied.ValuesHash && !slices.ContainsFunc(m.Offers, func(o Offer) bool {
		return o.ReleaseUUID == work.ReleaseUUID && o.ValuesHash == work.ValuesHash && o.Failed
	})
}

// lacks reports whether the machine's last good work is from before a change that alters it. since gives the
// revision from which a change counts, or 0 to leave it out.
func (t *terms) lacks(m *Machine, since func(*change) int64) bool {
	return slices.ContainsFunc(t.fleet.staged.of(m), func(c *change) bool {
		if m.Applied.ReleaseUUID == "" || since(c) <= m.AppliedRevision || t.upToDate(m) {
			return false
		}
		alters, _ := t.effect(m, c)
		return alters
	})
}

// lacksImmediate considers the immediate changes that were made after a revision.
func (t *terms) lacksImmediate(m *Machine, after int64) bool {
	return t.lacks(m, func(c *change) int64 {
		if !c.Immediate || c.Status == protocol.ChangeUndone || c.MadeIn <= after {
			return 0
		}
		return c.MadeIn
	})
}

// awaitsWindow reports whether work would only catch a machine up with changes that the windows hold.
func (t *terms) awaitsWindow(m *Machine, work protocol.WorkID) bool {
	last := m.lastOffer()
	if t.open || !last.Succeeded || last.Moved || !onlyValuesDiffer(work, last.WorkID) || t.fleet.staged.passedIn[t.env.UUID] <= last.Revision {
		return false
	}
	return !t.lacks(m, func(c *change) int64 {
		if c.isSecret() || c.Immediate || c.Kept {
			return max(c.givenIn(t.env), c.EndedIn)
		}
		return 0
	})
}

func onlyValuesDiffer(a, b protocol.WorkID) bool {
	return a.ReleaseUUID == b.ReleaseUUID && a.Generation == b.Generation && a.ValuesHash != b.ValuesHash
}

// settleChanges draws the consequences of a result for the changes in an offer. It returns a Result's Change.
func (f *Fleet) settleChanges(n *node, offer Offer, failed bool, now time.Time) int64 {
	var blamed []*change
	t, trial := f.terms(n.cell, now), f.staged.all[offer.Trial]
	switch {
	case trial == nil && failed && offer.Other && !offer.Excused && t.env != nil:
		blamed = t.broughtBy(n.Machine, offer)
	case trial == nil || trial.EndedIn != 0 || offer.Retried:
	case !failed:
		// A machine that has been offered other work since is about to leave the change.
		if offer.WorkID == n.lastOffer().WorkID && n.part(trial.Number).State != PartApplied {
			f.setPart(n, Part{Change: trial.Number, State: PartApplied})
		}
	case !offer.Excused:
		blamed = []*change{trial}
	case n.part(trial.Number).State != PartApplied:
		f.setPart(n, Part{Change: trial.Number, State: PartExcused})
	}
	for _, c := range blamed {
		if n.part(c.Number).State != PartFailed {
			f.setPart(n, Part{Change: c.Number, State: PartFailed})
		}
		if c.Status == protocol.ChangeRunning {
			f.haltChange(c, n.Environment, n.Hostname+" failed on it in "+n.Environment)
		}
	}
	switch {
	case len(blamed) > 0:
		return blamed[0].Number
	case failed && !offer.Excused:
		return offer.Trial
	default:
		return 0
	}
}

// broughtBy lists the unfinished changes that an offer brought to a machine with no trial, as when it catches up.
func (t *terms) broughtBy(m *Machine, offer Offer) []*change {
	return slices.DeleteFunc(slices.Clone(t.fleet.staged.of(m)), func(c *change) bool {
		since := c.givenIn(t.env)
		if !c.unfinished() || since <= m.AppliedRevision || since > offer.Revision || m.part(c.Number).State == PartApplied || !m.has(c, t.env) {
			return true
		}
		alters, _ := t.effect(m, c)
		return !alters
	})
}
