package rollout

import "kedge/internal/protocol"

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
	holder := firstInLine(c.members, 1, func(n *node) bool { return n.verdict.inTheWay }, r.bucket)[0]
	for _, n := range firstInLine(c.members, 1, func(n *node) bool { return n.verdict.queued && n.Picked == r.Sequence }, r.bucket) {
		n.Picked = 0
		f.saveMachine(n)
	}
	holder.Picked = r.Sequence
	f.saveMachine(holder)
}

// firstInLine returns up to limit of the members that match, the lowest ranks first.
func firstInLine(members []*node, limit int, matches func(*node) bool, rank func(*node) int) []*node {
	type place struct {
		ticket
		*node
	}
	var line []place
	for _, n := range members {
		if matches(n) {
			line = append(line, place{ticket{rank(n), n.UUID}, n})
		}
	}
	var first []*node
	for _, p := range sortedRange(line, 0, limit, func(a, b place) int { return a.compare(b.ticket) }) {
		first = append(first, p.node)
	}
	return first
}

func (r *Rollout) bucket(n *node) int { return n.bucket(r.ReleaseUUID) }

// cohort is one ring of one environment, as the waves of a release or a change see it.
type cohort struct {
	members []*node
	// pct is how many buckets the waves have taken so far.
	applied, pct int
	bucket       func(*node) int
	// outside machines have yet to have their turn, and the pickable ones could have it now.
	outside, pickable func(*node) bool
	// busy machines are picked last. It may be nil.
	busy      func(*node) bool
	onlyPicks bool
}

// next takes whole buckets while they fit, since that rewrites no machine, and then single machines.
// The first wave is always picked, so that no newcomer or returning machine can join it.
func (c cohort) next() (pct int, picks []*node) {
	room, pct := waveSize(c.applied), c.pct
	if c.applied > 0 && !c.onlyPicks {
		var outside [100]int
		for _, n := range c.members {
			if c.outside(n) {
				outside[c.bucket(n)]++
			}
		}
		for ; pct < len(outside) && outside[pct] <= room; pct++ {
			room -= outside[pct]
		}
	}
	return pct, firstInLine(c.members, room, func(n *node) bool { return c.pickable(n) && c.bucket(n) >= pct }, func(n *node) int {
		if c.busy != nil && c.busy(n) {
			return c.bucket(n) + 100
		}
		return c.bucket(n)
	})
}

func (f *Fleet) openWave(r *Rollout, env *environment, c *cell) {
	before := r.Stages[env.UUID].Reached[c.ring]
	pct, picks := cohort{
		members: c.members, applied: c.tally.states.Applied, pct: before, bucket: r.bucket,
		outside:  func(n *node) bool { return n.verdict.gates && !n.verdict.eligible },
		pickable: func(n *node) bool { return n.verdict.pickable },
	}.next()
	if pct > before {
		r.editStage(env, func(s *Stage) { set(&s.Reached, c.ring, pct) })
		f.saveRollout(r)
	}
	for _, n := range picks {
		n.Picked = r.Sequence
		f.saveMachine(n)
	}
}
