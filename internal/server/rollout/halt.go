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
			if reason := f.breachIn(c, r); served && reason != "" {
				f.haltRing(r, c.placement, reason)
			}
		}
	}
}

// breachIn says why the failures of a rollout's release in a cell halt its ring, if they do.
func (f *Fleet) breachIn(c *cell, r *Rollout) string {
	env, ring := f.environments[c.environment], f.rings[c.ring]
	failing, latched, machines := c.failing[r.ReleaseUUID], c.latched[r.ReleaseUUID], phrase.Count(c.tally.total, "machine")
	switch threshold := breach(ring, failing, c.tally.total); {
	case threshold != "":
		return fmt.Sprintf("%d of %s failed in %s (the threshold is %s)", failing, machines, env.Slug, threshold)
	case ring.FailureCountThreshold == 0 || latched == 0:
		return ""
	case latched == c.tally.total:
		return fmt.Sprintf("%d of %s failed in %s and stopped trying", latched, machines, env.Slug)
	case ring.Waves && r == f.running() && r.activeIn(env) && c.tally.inWave > 0 && c.tally.pickable > 0:
		// No further wave could ever open.
		return fmt.Sprintf("%s of a wave failed in %s and stopped trying", phrase.Count(latched, "machine"), env.Slug)
	default:
		return ""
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
