package rollout

import (
	"slices"
	"strings"
	"time"

	"kedge/internal/protocol"
)

// CheckOrder refuses a ring that comes after one that does not exist or, by any way round, after itself.
func (f *Fleet) CheckOrder(ring protocol.Ring) error {
	cleared := map[string]bool{}
	var walk func(path, after []string) error
	walk = func(path, after []string) error {
		for _, slug := range after {
			path := append(slices.Clip(path), slug)
			switch {
			case slug == ring.Slug:
				return refuse(ErrInvalid, "after: that makes a cycle: %s", strings.Join(path, " after "))
			case f.rings[slug] == nil:
				return refuse(ErrInvalid, "after: there is no ring %.80q", slug)
			case cleared[slug]:
				continue
			}
			if err := walk(path, f.rings[slug].After); err != nil {
				return err
			}
			cleared[slug] = true
		}
		return nil
	}
	return walk([]string{ring.Slug}, ring.After)
}

// ringsBefore lists the rings that a ring comes after, directly or through others, by slug.
func (f *Fleet) ringsBefore(ring *protocol.Ring) []string {
	before := slices.Clone(ring.After)
	for i := 0; i < len(before); i++ {
		if earlier := f.rings[before[i]]; earlier != nil {
			for _, slug := range earlier.After {
				if !slices.Contains(before, slug) {
					before = append(before, slug)
				}
			}
		}
	}
	slices.Sort(before)
	return before
}

// enteredRing reports whether a ring's turn has come in an environment, and what the ladder's clock read then.
// A ring never closes again.
func (r *Rollout) enteredRing(env *environment, ring *protocol.Ring) (at time.Duration, entered bool) {
	stage := r.Stages[env.UUID]
	at, entered = stage.EnteredRings[ring.Slug]
	return at, entered || len(ring.After) == 0 || stage.Reached[ring.Slug] > 0
}

// enterRings lets the running rollout into each ring whose predecessors have applied it.
func (f *Fleet) enterRings(now time.Time) {
	r := f.running()
	if r == nil || !r.Cursor.Entered {
		return
	}
	env := f.environmentByUUID(r.Cursor.EnvironmentUUID)
	for slug, ring := range f.rings {
		if _, entered := r.enteredRing(env, ring); !entered && f.predecessorsApplied(r, env, ring) {
			r.editStage(env, func(s *Stage) { set(&s.EnteredRings, slug, r.elapsed(env, now)) })
			f.saveRollout(r)
		}
	}
}

// predecessorsApplied holds the rings that come first to the standard of a promotion, offline tolerance included.
func (f *Fleet) predecessorsApplied(r *Rollout, env *environment, ring *protocol.Ring) bool {
	sum := f.tallyOf(env)
	_, tolerated := sum.blocking(env)
	return !slices.ContainsFunc(f.ringsBefore(ring), func(slug string) bool {
		c := f.cells[placement{env.Slug, slug}]
		return r.halted(slug) || c != nil && !c.tally.applied(tolerated > 0)
	})
}

// stranded reports whether a ring can never be entered, because one before it has halted.
func (f *Fleet) stranded(r *Rollout, env *environment, ring *protocol.Ring) bool {
	_, entered := r.enteredRing(env, ring)
	return !entered && slices.ContainsFunc(f.ringsBefore(ring), r.halted)
}
