package rollout_test

import (
	"slices"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func (o *oracle) members(env, ring string) (members []*agent) {
	for _, a := range o.w.agents {
		if a.env == env && a.ring == ring && !o.ledgerOf(a).retired {
			members = append(members, a)
		}
	}
	return members
}

func (o *oracle) mayEnter(r *run, env *protocol.Environment, ring *protocol.Ring) bool {
	key := [2]string{env.UUID, ring.Slug}
	_, began := r.began[key]
	return began || len(ring.After) == 0 || r.reached[key] > 0
}

// followRing opens a ring's ladder by the clock.
func (o *oracle) followRing(r *run, env *protocol.Environment, ring *protocol.Ring) {
	key := [2]string{env.UUID, ring.Slug}
	for _, step := range ring.WaveLadder {
		if !ring.Waves && o.mayEnter(r, env, ring) && (r.elapsed-r.began[key]).Seconds() >= float64(step.AfterSeconds) {
			r.reached[key] = max(r.reached[key], step.Pct)
		}
	}
}

// checkOpenings reads from the database which rings and waves have just opened, and checks that each might.
func (o *oracle) checkOpenings(r *run) {
	env := find(o.w.envs, func(env *protocol.Environment) bool { return env.UUID == r.cursor })
	if env == nil || !r.entered {
		return
	}
	stored := o.w.rollouts[o.current]
	for _, ring := range o.w.rings {
		if _, entered := stored.Stages[env.UUID].EnteredRings[ring.Slug]; entered && !o.mayEnter(r, env, &ring) {
			o.checkEntry(r, env, &ring)
		}
		if ring.Waves {
			o.checkWave(r, env, &ring, stored)
		}
	}
}

func (o *oracle) checkEntry(r *run, env *protocol.Environment, ring *protocol.Ring) {
	for _, earlier := range ring.After {
		for _, a := range o.members(env.Slug, earlier) {
			l := o.ledgerOf(a)
			excused := env.OfflineTolerancePct > 0 && o.silent(a) && l.given != o.current
			if r.halted[earlier] || !o.done(a) && !excused {
				o.fail("%s entered ring %s before %s had applied it", o.current, ring.Slug, a.name)
			}
			o.seen["ring entered after another"]++
		}
	}
	r.began[[2]string{env.UUID, ring.Slug}] = r.elapsed
	if !r.halted[ring.Slug] {
		o.followRing(r, env, ring)
	}
}

// done reports whether a machine has done its part in the running rollout.
func (o *oracle) done(a *agent) bool {
	l := o.ledgerOf(a)
	if o.isPaused(a) {
		return l.applied.ReleaseUUID == o.current && !l.failed
	}
	return o.hasApplied(a, o.current) && !l.inFlight
}

func (o *oracle) checkWave(r *run, env *protocol.Environment, ring *protocol.Ring, stored *rollout.Rollout) {
	key, pct := [2]string{env.UUID, ring.Slug}, stored.Stages[env.UUID].Reached[ring.Slug]
	var wave, unfinished []*agent
	var applied int
	for _, a := range o.members(env.Slug, ring.Slug) {
		l, at := o.ledgerOf(a), bucket(a.name, o.current)
		picked := o.w.machines[a.name].Picked == stored.Sequence
		if !picked {
			l.pickedIn = 0
		}
		before := l.pickedIn == r.number || at < r.reached[key] || l.offeredRun == r.number
		present := !o.isPaused(a) && !o.silent(a)
		switch {
		case o.done(a):
			applied++
		case before && (present || l.given == o.current):
			unfinished = append(unfinished, a)
		case !before && picked && !present:
			o.fail("%s was picked while paused or silent", a.name)
		case !before && (picked || at < pct) && present:
			wave = append(wave, a)
		}
		if picked {
			l.pickedIn = r.number
		}
	}
	holds := func(a *agent) bool {
		slot := o.w.machines[a.name].Slot
		return slot != nil && slot.Started
	}
	switch {
	case len(wave) == 0:
	case len(wave) == 1 && holds(wave[0]) && !slices.ContainsFunc(unfinished, holds) && (len(unfinished) == 0 || applied+r.reached[key] > 0):
		o.seen["a holder took a wave's turn"]++
	case len(unfinished) > 0 || !o.mayEnter(r, env, ring):
		o.fail("a wave opened for %s before those ahead had applied", wave[0].name)
	case len(wave) > max(1, 4*applied):
		o.fail("a wave of %d opened when %d had applied", len(wave), applied)
	case applied == 0:
		o.seen["first wave"]++
	default:
		o.seen["later wave"]++
	}
	r.reached[key] = pct
}

func (o *oracle) checkWaveHalt(event rollout.Event) {
	gaveUp := func(a *agent) bool { return o.ledgerOf(a).failing(event.ReleaseUUID) && o.ledgerOf(a).latched }
	if ring := o.w.ring(event.Ring); !ring.Waves || ring.FailureCountThreshold == 0 || !slices.ContainsFunc(o.members(event.Environment, event.Ring), gaveUp) {
		o.fail("halted without cause: %s", event.Text)
	}
}
