package rollout

import (
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
)

// Due reports, at no cost, whether Advance may have anything to do.
func (f *Fleet) Due(now time.Time) bool {
	return f.books.outdated() || reached(f.books.due, now)
}

func (b *books) outdated() bool { return b.rescan || b.steer || len(b.stale) > 0 }

// reached takes the zero time for never.
func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Advance does all that follows from the state and the time: it opens ladders and waves, halts, promotes, grants and
// frees slots, retires machines, and starts what the policy asks for. If it yields, it has decided nothing on books that
// were out of date, and is still Due.
func (f *Fleet) Advance(now time.Time) {
	if !f.Due(now) {
		return
	}
	f.checkWindows(now)
	// Each step works on current books, so a step that changes something starts the round again.
	for again := true; again; again = f.books.outdated() {
		if f.books.rescan || f.books.steer || reached(f.books.nextStep, now) {
			f.books.steer = false
			f.steer(now)
			f.automate(now)
		}
		stalled, yielded := f.refresh(now)
		if f.haltStalled(stalled); yielded {
			return
		}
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
		if f.enterRings(now); f.books.outdated() {
			continue
		}
		if f.openWaves(cells); f.books.outdated() {
			continue
		}
		if f.advanceChanges(now); f.books.outdated() {
			continue
		}
		if f.grantSlots(cells, now); f.books.outdated() {
			continue
		}
		f.awaitChanges()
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
	for _, c := range f.staged.live {
		// A soak is the only gate whose time is the change's own.
		if c.Status == protocol.ChangeRunning && !c.Stages[c.Cursor].SoakingSince.IsZero() && f.slugOf(c.Cursor) != "" {
			all = append(all, f.changePassage(c))
		}
	}
	return all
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
		if !r.Cursor.Entered || !f.anyComing(r, env, tolerated > 0) {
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

// anyComing reports whether an environment still waits for a machine that the rollout can reach.
func (f *Fleet) anyComing(r *Rollout, env *environment, excused bool) bool {
	coming := func(c protocol.StateCounts) bool { return c.Pending+c.Queued+c.Waiting > 0 }
	for slug, ring := range f.rings {
		c := f.cells[placement{env.Slug, slug}]
		if c != nil && (coming(c.tally.gating) || !excused && coming(c.tally.excusable)) && !f.stranded(r, env, ring) {
			return true
		}
	}
	return false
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
