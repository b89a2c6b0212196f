package rollout

import (
	"slices"
	"time"

	"kedge/internal/protocol"
)

// steer keeps the running rollout's cursor on the lowest environment not yet passed, and opens its ladders.
func (f *Fleet) steer(now time.Time) {
	f.books.nextStep = time.Time{}
	r := f.running()
	if r == nil {
		return
	}
	if !f.servable(r.ReleaseUUID) {
		f.finish(r, protocol.RolloutHalted, f.withdrawal(r.ReleaseUUID), now)
		return
	}
	env, passedAny := f.nextEnvironment(r)
	switch {
	case env != nil:
		f.moveCursor(r, env, now)
		if r.Cursor.Entered {
			f.openLadders(r, env, now)
		}
	case len(r.HaltedRings) > 0:
		f.finish(r, protocol.RolloutHalted, haltedRingsReason(r), now)
	case passedAny:
		f.finish(r, protocol.RolloutCompleted, "", now)
	}
}

func (f *Fleet) withdrawal(releaseUUID string) string {
	if release := f.releases[releaseUUID]; release != nil {
		return because("the release was yanked", release.YankReason)
	}
	return "the release was deleted"
}

// nextEnvironment is nil when the rollout has none left to pass.
func (f *Fleet) nextEnvironment(r *Rollout) (next *environment, passedAny bool) {
	for _, stage := range r.Stages {
		passedAny = passedAny || stage.Cleared == r.Sequence
	}
	if r.Canary && passedAny {
		return nil, true
	}
	for _, env := range f.order {
		if !r.passed(env) {
			return env, passedAny
		}
	}
	return nil, passedAny
}

func (f *Fleet) moveCursor(r *Rollout, env *environment, now time.Time) {
	if r.Cursor.EnvironmentUUID != env.UUID {
		if from := f.environmentByUUID(r.Cursor.EnvironmentUUID); from != nil && r.passed(from) {
			f.announce(r, Event{Kind: EventPromoted, Environment: env.Slug}, "was promoted from %s to %s", from.Slug, env.Slug)
		}
		// Until Advance has current books, every earlier change counts as moving.
		r.Cursor = Cursor{EnvironmentUUID: env.UUID, AwaitsChange: f.awaitedChange(r, env, func(*change) bool { return true })}
		f.saveRollout(r)
		f.announceHolds(r, atEntry, now)
	}
	// A halted ring bars the way into every environment, however the cursor came to stand before it.
	if r.Cursor.Entered || !f.passageOf(r).open(atEntry, now) || len(r.HaltedRings) > 0 {
		return
	}
	r.Cursor = Cursor{EnvironmentUUID: env.UUID, Entered: true, Since: now, Windows: env.MaintenanceWindows}
	r.editStage(env, func(s *Stage) { s.Admitted = true })
	f.saveRollout(r)
	f.announceHolds(r, atStart, now)
}

// passageOf is a rollout as the gates at its cursor see it. It is nil if the cursor is in no environment.
func (f *Fleet) passageOf(r *Rollout) *passage {
	env := f.environmentByUUID(r.Cursor.EnvironmentUUID)
	if env == nil {
		return nil
	}
	return &passage{
		fleet: f, env: env, subject: "The rollout",
		approved: r.Stages[env.UUID].Approved, entered: r.Cursor.Entered, convergedAt: r.Cursor.SoakingSince,
		awaitsChange: r.Cursor.AwaitsChange,
	}
}

func (f *Fleet) announceHolds(r *Rollout, at checkpoint, now time.Time) {
	p := f.passageOf(r)
	for _, h := range p.holdsAt(at, now) {
		if h.event != "" {
			f.announce(r, Event{Kind: EventKind("rollout." + h.event), Environment: p.env.Slug}, "%s", h.news)
		}
	}
}

func (f *Fleet) openLadders(r *Rollout, env *environment, now time.Time) {
	// Time that has passed under the old windows stays as it was counted.
	if cursor := &r.Cursor; !sameWindows(cursor.Windows, env.MaintenanceWindows) {
		old, _ := parseSchedule(cursor.Windows)
		cursor.Elapsed += old.openBetween(cursor.Since, now)
		cursor.Since, cursor.Windows = now, env.MaintenanceWindows
		f.saveBookkeeping(r)
	}
	for slug, ring := range f.rings {
		elapsed, runs := r.ladderClock(env, ring, now)
		if !runs {
			continue
		}
		pct := r.Stages[env.UUID].Reached[slug]
		for _, step := range ring.WaveLadder {
			if step.Pct > pct && stepTime(step) <= elapsed {
				pct = step.Pct
				r.editStage(env, func(s *Stage) { set(&s.Reached, slug, pct) })
				f.saveRollout(r)
			}
		}
		if step, ok := stepPast(ring, pct); ok {
			at, _ := env.schedule.afterOpen(now, stepTime(step)-elapsed)
			f.books.nextStep = sooner(f.books.nextStep, at)
		}
	}
}

func sameWindows(a, b []protocol.Window) bool {
	return slices.EqualFunc(a, b, func(a, b protocol.Window) bool {
		return a.Start == b.Start && a.End == b.End && a.Timezone == b.Timezone && slices.Equal(a.Days, b.Days)
	})
}

// elapsed reads the ladder's clock in the active environment.
func (r *Rollout) elapsed(env *environment, now time.Time) time.Duration {
	return r.Cursor.Elapsed + env.schedule.openBetween(r.Cursor.Since, now)
}

// ladderClock is how long one ring's ladder has run. It does not run while the ring awaits its turn, has
// halted, or opens in waves.
func (r *Rollout) ladderClock(env *environment, ring *protocol.Ring, now time.Time) (elapsed time.Duration, runs bool) {
	at, entered := r.enteredRing(env, ring)
	return r.elapsed(env, now) - at, entered && !ring.Waves && !r.halted(ring.Slug)
}

func stepTime(step protocol.WaveStep) time.Duration {
	return time.Duration(step.AfterSeconds) * time.Second
}

// stepPast is the first step that opens a ring further than pct.
func stepPast(ring *protocol.Ring, pct int) (protocol.WaveStep, bool) {
	for _, step := range ring.WaveLadder {
		if step.Pct > pct {
			return step, true
		}
	}
	return protocol.WaveStep{}, false
}

// stepAhead is the first step past pct in the active environment, and when it opens. The time is nil when
// there is no such step, or the windows leave it out of reach.
func (r *Rollout) stepAhead(env *environment, ring *protocol.Ring, pct int, now time.Time) (int, *time.Time) {
	step, ok := stepPast(ring, pct)
	elapsed, runs := r.ladderClock(env, ring, now)
	if !ok || !runs {
		return 0, nil
	}
	if at, ok := env.schedule.afterOpen(now, stepTime(step)-elapsed); ok {
		return step.Pct, &at
	}
	return step.Pct, nil
}
