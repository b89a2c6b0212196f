package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
)

// Due reports, at no cost, whether Advance may have anything to do.
func (f *Fleet) Due(now time.Time) bool {
	return f.books.outdated() || reached(f.books.due, now)
}

func (b *books) outdated() bool { return b.rescan || len(b.stale) > 0 }

// reached takes the zero time for never.
func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Advance does all that follows from the state and the time: it opens ladders, halts, promotes, grants and
// frees slots, retires machines, and starts what the policy asks for.
func (f *Fleet) Advance(now time.Time) {
	if !f.Due(now) {
		return
	}
	f.checkWindows(now)
	// Each step works on current books, so a step that changes something starts the round again.
	for again := true; again; again = f.books.outdated() {
		if f.books.rescan || reached(f.books.nextStep, now) {
			f.steer(now)
			f.automate(now)
		}
		f.haltStalled(f.refresh(now))
		if f.books.outdated() {
			continue
		}
		cells := f.sortedCells()
		if f.haltBreached(cells); f.books.outdated() {
			continue
		}
		if f.promote(now); f.books.outdated() {
			continue
		}
		f.grantSlots(cells, now)
	}
	f.books.due = f.nextDue(now)
}

func (f *Fleet) nextDue(now time.Time) time.Time {
	due := f.books.nextStep
	if n := f.books.timers.first(); n != nil {
		due = sooner(due, n.due)
	}
	for _, p := range f.passages() {
		due = sooner(due, p.askAgain(now))
	}
	return due
}

// passages is all that a gate may hold.
func (f *Fleet) passages() (all []*passage) {
	for _, env := range f.order {
		all = append(all, &env.atRest)
	}
	if r := f.running(); r != nil {
		if p := f.passageOf(r); p != nil {
			all = append(all, p)
		}
	}
	return all
}

// haltStalled halts the rings of holders that have run out of time.
func (f *Fleet) haltStalled(stalled []*node) {
	slices.SortFunc(stalled, func(a, b *node) int { return cmp.Compare(a.UUID, b.UUID) })
	for _, n := range stalled {
		if r := f.running(); !r.halted(n.Ring) {
			timeout := time.Duration(f.rings[n.Ring].StallTimeoutSeconds) * time.Second
			f.haltRing(r, placementOf(n.Machine), fmt.Sprintf("%s held a slot in %s for %s without success", n.Hostname, n.Environment, phrase.Span(timeout)))
		}
	}
}

// haltBreached halts each ring that has too many failures of one release in an environment where that
// release is served. For a rollout that has ended, this keeps the release from the ring's newcomers.
func (f *Fleet) haltBreached(cells []*cell) {
	for _, c := range cells {
		env, ring := f.environments[c.environment], f.rings[c.ring]
		if env == nil || ring == nil || len(c.failing) == 0 {
			continue
		}
		for _, release := range slices.Sorted(maps.Keys(c.failing)) {
			r := f.byRelease[release]
			if r == nil || r.halted(c.ring) || !f.servable(release) {
				continue
			}
			served := r.Stages[env.UUID].Cleared > 0 || r == f.running() && r.activeIn(env)
			if threshold := breach(ring, c.failing[release], c.tally.total); served && threshold != "" {
				f.haltRing(r, c.placement, fmt.Sprintf("%d of %s failed in %s (the threshold is %s)",
					c.failing[release], phrase.Count(c.tally.total, "machine"), c.environment, threshold))
			}
		}
	}
}

// breach names the threshold that the failures have reached, if any.
func breach(ring *protocol.Ring, failing, total int) string {
	switch pct := ring.FailurePctThreshold; {
	case ring.FailureCountThreshold == 0:
		return ""
	case failing >= ring.FailureCountThreshold:
		return fmt.Sprint(ring.FailureCountThreshold)
	case pct > 0 && failing >= 2 && failing*100 >= pct*total:
		return fmt.Sprintf("%d%%", pct)
	default:
		return ""
	}
}

func (f *Fleet) haltRing(r *Rollout, at placement, reason string) {
	set(&r.HaltedRings, at.ring, reason)
	f.saveRollout(r)
	f.announce(r, Event{Kind: EventRingHalted, Environment: at.environment, Ring: at.ring}, "halted in ring %s: %s", at.ring, reason)
}

// promote decides whether the running rollout passes its active environment, soaks there, or halts.
func (f *Fleet) promote(now time.Time) {
	r := f.running()
	if r == nil {
		return
	}
	env := f.environmentByUUID(r.Cursor.EnvironmentUUID)
	if env == nil {
		return
	}
	sum := f.tallyOf(env)
	blocking, tolerated := sum.blocking(env)
	if len(r.HaltedRings) > 0 {
		if !r.Cursor.Entered || blocking.Pending+blocking.Queued+blocking.Waiting == 0 {
			f.finish(r, protocol.RolloutHalted, haltedRingsReason(r), now)
		}
		return
	}
	if blocking.Failed+blocking.Errored > 0 {
		f.stopSoak(r)
	}
	if !r.Cursor.Entered || blocking != (protocol.Blocking{}) || sum.states.Applied == 0 {
		return
	}
	if r.Cursor.SoakingSince.IsZero() && !f.passageOf(r).open(atExit, now) {
		r.Cursor.SoakingSince = now
		f.saveBookkeeping(r)
		f.announceHolds(r, atExit, now)
	}
	if !f.passageOf(r).open(atExit, now) {
		return
	}
	if tolerated > 0 {
		f.announce(r, Event{Kind: EventTolerated, Environment: env.Slug}, "passed %s without %s: %s",
			env.Slug, phrase.Count(tolerated, "silent machine"), f.excused(env))
	}
	r.editStage(env, func(s *Stage) { s.Cleared = r.Sequence })
	f.saveRollout(r)
}

// excused names the machines that an environment's tolerance covers.
func (f *Fleet) excused(env *environment) *roll {
	var names roll
	for _, n := range f.machines {
		if n.Environment == env.Slug && n.verdict.excusable {
			names.add(n.Hostname)
		}
	}
	return &names
}

// spoilSoak follows a failure at once, since a recovery in the same report would hide it from the gate.
func (f *Fleet) spoilSoak(n *node) {
	r, env := f.running(), f.environments[n.Environment]
	if r != nil && env != nil && r.activeIn(env) && n.Result.ReleaseUUID == r.ReleaseUUID && f.rings[n.Ring] != nil {
		f.stopSoak(r)
	}
}

func (f *Fleet) stopSoak(r *Rollout) {
	if !r.Cursor.SoakingSince.IsZero() {
		r.Cursor.SoakingSince = time.Time{}
		f.saveBookkeeping(r)
	}
}
