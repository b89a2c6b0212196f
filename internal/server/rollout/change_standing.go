package rollout

import (
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// standing is where one machine stands in a change that alters it, or in a kept one that it is behind.
type standing struct {
	change *change
	// state is empty for a kept change.
	state protocol.MachineState
	// The next wave waits for those inWave, and is drawn from the pickable, the first before the rest.
	chosen, inWave, pickable, first bool
	// working means that it needs only time. silent means that its turn had come when it fell silent.
	working, settling, silent bool
	// outOfReach means that it is only counted, and holds no wave.
	outOfReach bool
	// bucket is kept for the opening of a wave, which would otherwise hash every machine at once.
	bucket uint8
}

// changeTally adds up the standings of one cell in one change.
type changeTally struct {
	states                                                      protocol.StateCounts
	altered, inWave, pickable, first, working, settling, silent int
	// outOfReach are among the altered, and unknown those of them whose values do not render.
	outOfReach, unknown int
}

// reachable reports whether the change alters a machine that can be given it. The tally may be nil.
func (t *changeTally) reachable() bool { return t != nil && t.altered > t.outOfReach }

// untestable reports whether no machine of a ring can tell what a change does, as none has values that render.
func (f *Fleet) untestable(c *change, at placement) bool {
	sum := c.cells[at]
	return sum != nil && sum.unknown > 0 && (sum.unknown == f.cells[at].tally.total || c.Scope.Kind == revision.Machine)
}

// done reports whether the ring holds the change up no longer. A nil tally has no machine that the change alters.
func (t *changeTally) done() bool {
	return !t.reachable() || t.states.Applied > 0 && t.inWave+t.pickable+t.settling == 0
}

// bookStandings replaces a machine's standings in the counts of their changes.
func (c *cell) bookStandings(n *node, standings []standing) {
	for i := range n.standings {
		n.standings[i].count(c.placement, -1)
	}
	n.standings = standings
	for i := range standings {
		standings[i].count(c.placement, 1)
	}
}

func (s *standing) count(at placement, sign int) {
	if s.state == "" {
		s.change.behind += sign
		return
	}
	sum := s.change.cells[at]
	if sum == nil {
		sum = &changeTally{}
		s.change.cells[at] = sum
	}
	count := counter(sign)
	*sum.states.Of(s.state) += sign
	count(&sum.inWave, s.inWave)
	count(&sum.pickable, s.pickable)
	count(&sum.first, s.first)
	count(&sum.working, s.working)
	count(&sum.settling, s.settling)
	count(&sum.silent, s.silent)
	count(&sum.outOfReach, s.outOfReach)
	count(&sum.unknown, s.outOfReach && s.state == protocol.MachineErrored)
	if sum.altered += sign; sum.altered == 0 {
		delete(s.change.cells, at)
	}
}

// standing is the booked one, or the zero standing.
func (n *node) standing(c *change) standing {
	for _, s := range n.standings {
		if s.change == c {
			return s
		}
	}
	return standing{}
}

// standings places a machine in every live change. due is when time alone may change one of them.
func (t *terms) standings(n *node, p *plan) (all []standing, due time.Time) {
	for _, c := range t.fleet.staged.of(n.Machine) {
		switch {
		case n.Retired:
		case c.Kept:
			if t.behind(n.Machine, c) {
				all = append(all, standing{change: c})
			}
		case t.env != nil:
			if s := t.stand(n, c, p); s.state != "" {
				s.bucket = uint8(c.bucket(n))
				all = append(all, s)
				due = sooner(due, t.upcoming(t.fleet.silentAt(n.Machine)))
				due = sooner(due, t.upcoming(t.givesUpAt(n, c)))
			}
		}
	}
	return all, due
}

// upcoming returns a time that has yet to come, or else the zero time.
func (t *terms) upcoming(at time.Time) time.Time {
	if t.now.Before(at) {
		return at
	}
	return time.Time{}
}

// behind reports whether the machine may still have work from before a change ended.
func (t *terms) behind(m *Machine, c *change) bool {
	if len(m.Offers) == 0 || m.AppliedRevision >= c.EndedIn || m.Applied.ReleaseUUID == "" && m.Offers[0].Revision >= c.EndedIn {
		return false
	}
	return !m.lastOffer().Succeeded || !t.upToDate(m)
}

// givesUpAt is when a change stops waiting for a machine, unless that is heard from first.
func (t *terms) givesUpAt(n *node, c *change) time.Time {
	return later(t.fleet.silentAt(n.Machine), n.part(c.Number).PickedAt.Add(SilentAfter))
}

// stand returns no state for a machine that the change does not alter.
func (t *terms) stand(n *node, c *change, p *plan) standing {
	s, part := standing{change: c}, n.part(c.Number).State
	switch part {
	case PartApplied:
		s.state, s.settling = protocol.MachineApplied, n.settling() && n.lastOffer().Trial == c.Number
		return s
	case PartFailed:
		s.state = protocol.MachineFailed
		return s
	}
	alters, err := t.effect(n.Machine, c)
	var since int64
	if n.has(c, t.env) {
		since = c.givenIn(t.env)
	}
	switch {
	case !alters:
		s.state, s.outOfReach = t.outOfReach(n.Machine, c, p), true
	case err != nil:
		s.state = protocol.MachineErrored
	case since > 0 && (since <= n.AppliedRevision || t.upToDate(n.Machine)):
		s.state = protocol.MachineApplied
	case t.pauses(n.Machine):
		s.state, s.chosen = protocol.MachinePaused, t.chosen(n, c)
	case since > 0:
		t.standBehind(&s, n, p)
	case n.excusedFrom(c):
		s.state, s.chosen = protocol.MachineFailed, true
	default:
		t.standInWaves(&s, n, p)
	}
	return s
}

// standBehind is for a machine whose whole environment is given the change.
func (t *terms) standBehind(s *standing, n *node, p *plan) {
	last := n.lastOffer()
	switch {
	case !p.fresh && last.Failed:
		s.state = protocol.MachineFailed
	case p.action == Keep || t.withheld(n.Machine) || t.offline(n.Machine):
		s.state = protocol.MachineWaiting
	default:
		s.state, s.inWave, s.working = comingState(true, p.queued), true, !p.queued
	}
}

func (t *terms) standInWaves(s *standing, n *node, p *plan) {
	c := s.change
	failing, withheld := n.failingBefore(c), t.withheld(n.Machine)
	present := !withheld && !t.offline(n.Machine)
	s.state = protocol.MachineWaiting
	if s.chosen = t.chosen(n, c); !s.chosen {
		s.pickable = present && !failing
		s.first = s.pickable && n.failedEarlier(c)
		return
	}
	// A machine that was picked or sent the change may be down because of it, so its silence counts.
	if !withheld && (n.trying(c) || n.part(c.Number).State == PartPicked) {
		present = t.now.Before(t.givesUpAt(n, c))
		s.silent = !present && !failing
	}
	s.inWave = present && !failing
	switch {
	case !present || !t.open && !c.isSecret() && !n.trying(c):
	case p.action == Keep && !t.offline(n.Machine):
		// It is on a release that has not applied, and that does not render or may not run here.
		s.state, s.inWave = protocol.MachineErrored, false
	default:
		s.state, s.working = comingState(true, p.queued), !p.queued
	}
}

// failedEarlier reports whether the machine failed on an earlier try of a change, or on one that it supersedes.
func (m *Machine) failedEarlier(c *change) bool {
	return slices.ContainsFunc(m.Parts, func(p Part) bool {
		return c.continues(p.Change) && (p.State == PartFailed || p.First)
	})
}

// tendPicks takes back each pick that the machine has not been sent and can no longer use, so that it cannot
// come back and try the change beside the machine that took its place.
func (f *Fleet) tendPicks(t *terms, n *node) {
	for _, part := range n.Parts {
		c := f.staged.all[part.Change]
		if part.State != PartPicked || c == nil || !c.unfinished() || t.env == nil || n.lastOffer().tries(c) {
			continue
		}
		if alters, err := t.effect(n.Machine, c); !alters || err != nil || n.Disconnected || t.withheld(n.Machine) {
			f.setPart(n, Part{Change: c.Number, First: part.First})
		}
	}
}
