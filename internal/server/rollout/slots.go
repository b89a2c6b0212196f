package rollout

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// restartGrace is how long after a start the agents get to deliver what they could not report meanwhile.
const restartGrace = time.Minute

// deadline ends a wait for news from machines. It never ends on downtime alone.
func (f *Fleet) deadline(since time.Time, seconds int) time.Time {
	wait := time.Duration(seconds) * time.Second
	if wait == 0 {
		return time.Time{}
	}
	return later(since.Add(wait), f.inputs.UpSince.Add(min(wait, restartGrace)))
}

// tendSlot frees a slot that has served its purpose, and runs the stall clock of any other. It returns when
// to look again, and whether the holder's stall halts its ring in the running rollout.
func (f *Fleet) tendSlot(t *terms, n *node) (due time.Time, halts bool) {
	p := t.plan(n)
	free := !t.capped() || !n.Slot.Started && !p.needsSlot
	if !free && n.settling() {
		if due = f.deadline(n.Slot.Since, t.ring.MinSettleSeconds); t.now.Before(due) {
			return due, false
		}
		free = true
	}
	if free {
		n.Slot = nil
		f.saveMachine(n)
		return time.Time{}, false
	}

	slot := *n.Slot
	if t.pauses(n.Machine) {
		slot.PausedAt = sooner(slot.PausedAt, t.now)
	} else {
		slot.resume(t.now, t.runningSequence(n.Machine, &p))
		due = f.deadline(slot.Since, t.ring.StallTimeoutSeconds)
	}
	if !due.IsZero() && !t.now.Before(due) {
		if !slot.Stalled {
			f.announceMachine(n, EventStalled, "has held its slot past the ring's stall timeout, and keeps it until it succeeds")
		}
		due, halts, slot.Stalled = time.Time{}, slot.Sequence != 0, true
	}
	if slot != *n.Slot {
		*n.Slot = slot
		f.saveMachine(n)
	}
	return due, halts
}

// resume runs the stall clock on. A holder gets the full time for each rollout that it could halt.
func (s *Slot) resume(now time.Time, sequence int64) {
	if !s.PausedAt.IsZero() {
		s.Since, s.PausedAt = s.Since.Add(now.Sub(s.PausedAt)), time.Time{}
	}
	if sequence != 0 && sequence != s.Sequence {
		s.Since = now
	}
	s.Sequence = sequence
}

// runningSequence is that of the running rollout if the plan is to take its release anew, and else 0.
func (t *terms) runningSequence(m *Machine, p *plan) int64 {
	if p.action == Take && p.target.ReleaseUUID != m.Applied.ReleaseUUID && p.target.Sequence == t.running.sequence {
		return t.running.sequence
	}
	return 0
}

// grantSlots fills the free slots of every capped ring from the head of its line.
func (f *Fleet) grantSlots(cells []*cell, now time.Time) {
	for _, c := range cells {
		env, ring := f.environments[c.environment], f.rings[c.ring]
		if env == nil || ring == nil || c.queue.Len()+c.silentQueue.Len()+c.tally.reserved == 0 {
			continue
		}
		// A silent machine may be a cluster member that is already down, so it keeps its turn, and the rest
		// wait, unless the environment tolerates its absence.
		sum := f.tallyOf(env)
		passOver := sum.tolerates(env, sum.absent)
		switch free := ring.MaxInFlight - c.tally.holders; {
		case free < 0 && c.tally.reserved > 0: // the cap was lowered
			f.takeBack(slices.Values(c.members))
		case passOver && len(c.silentHolders) > 0:
			f.takeBack(maps.Keys(c.silentHolders))
		default:
			f.grant(c, free, passOver, now)
		}
	}
}

// takeBack frees those slots under which nothing was sent.
func (f *Fleet) takeBack(machines iter.Seq[*node]) {
	for n := range machines {
		if n.verdict.reserved {
			n.Slot = nil
			f.saveMachine(n)
		}
	}
}

func (f *Fleet) grant(c *cell, slots int, passOverSilent bool, now time.Time) {
	for range slots {
		n := c.queue.first()
		if silent := c.silentQueue.first(); silent != nil && !passOverSilent && (n == nil || c.queue.less(silent, n)) {
			n = silent
		}
		if n == nil {
			return
		}
		n.Slot = &Slot{Since: now}
		granted := n.verdict
		granted.queued, granted.holds, granted.reserved = false, true, true
		c.book(n, granted)
		f.saveMachine(n)
	}
}
