package rollout

import (
	"slices"

	"kedge/internal/protocol"
)

// waveSize is the most machines of a ring that the next wave may hold, once that many have applied.
func waveSize(applied int) int { return max(1, 4*applied) }

// placeInWave says whether the next wave waits for a machine, or could take it. One that is paused or silent
// is passed over, unless it was given the release, which may be why.
func (v *verdict) placeInWave(m *Machine, release string) {
	present := !v.silent && v.state != protocol.MachinePaused
	v.inWave = v.eligible && v.gates && (present || m.Given.ReleaseUUID == release)
	v.pickable = !v.eligible && v.gates && present
	v.inTheWay = v.pickable && v.holds && !v.reserved && (m.lastOffer().ReleaseUUID != m.Applied.ReleaseUUID || m.Agent.Observing)
}

// openWaves opens the next wave of the running rollout in each ring whose last one has applied.
func (f *Fleet) openWaves(cells []*cell) {
	r := f.running()
	for _, c := range cells {
		env, ring := f.environments[c.environment], f.rings[c.ring]
		if r == nil || env == nil || ring == nil || !ring.Waves || !r.activeIn(env) || r.halted(c.ring) {
			continue
		}
		_, entered := r.enteredRing(env, ring)
		switch sum := &c.tally; {
		case !entered || sum.settling > 0 || sum.pickable == 0:
		case sum.inWave == 0:
			f.openWave(r, env, c)
		case sum.inWave == sum.queuedInWave && sum.inTheWay > 0 && sum.holders >= ring.MaxInFlight:
			f.passTurn(r, c)
		}
	}
}

// passTurn is for a wave that waits for slots which only this release can free. One of their holders takes the
// place of a picked machine.
func (f *Fleet) passTurn(r *Rollout, c *cell) {
	holder := firstInLine(r, c, 1, func(n *node) bool { return n.verdict.inTheWay })[0]
	for _, n := range firstInLine(r, c, 1, func(n *node) bool { return n.verdict.queued && n.Picked == r.Sequence }) {
		n.Picked = 0
		f.saveMachine(n)
	}
	holder.Picked = r.Sequence
	f.saveMachine(holder)
}

// firstInLine returns up to limit of the members that match, in the order of their buckets.
func firstInLine(r *Rollout, c *cell, limit int, matches func(*node) bool) []*node {
	line := slices.DeleteFunc(slices.Clone(c.members), func(n *node) bool { return !matches(n) })
	return sortedRange(line, 0, limit, func(a, b *node) int {
		return ticket{a.bucket(r.ReleaseUUID), a.UUID}.compare(ticket{b.bucket(r.ReleaseUUID), b.UUID})
	})
}

// openWave takes whole buckets while they fit, since that rewrites no machine, and then single machines.
// The first wave is always picked, so that no newcomer or returning machine can join it.
func (f *Fleet) openWave(r *Rollout, env *environment, c *cell) {
	var unelected [100]int
	for _, n := range c.members {
		if n.verdict.gates && !n.verdict.eligible {
			unelected[n.bucket(r.ReleaseUUID)]++
		}
	}
	applied, before := c.tally.states.Applied, r.Stages[env.UUID].Reached[c.ring]
	room, pct := waveSize(applied), before
	for ; applied > 0 && pct < len(unelected) && unelected[pct] <= room; pct++ {
		room -= unelected[pct]
	}
	if pct > before {
		r.editStage(env, func(s *Stage) { set(&s.Reached, c.ring, pct) })
		f.saveRollout(r)
	}
	for _, n := range firstInLine(r, c, room, func(n *node) bool { return n.verdict.pickable && n.bucket(r.ReleaseUUID) >= pct }) {
		n.Picked = r.Sequence
		f.saveMachine(n)
	}
}
