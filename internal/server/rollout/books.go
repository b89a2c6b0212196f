package rollout

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

// books is what Advance keeps so that it need not look at every machine. All of it can be rebuilt from the
// stored objects, and no gate or assignment is decided by it while it is out of date.
type books struct {
	// stale lists the machines whose verdict is out of date; rescan stands for all of them.
	stale  []*node
	rescan bool
	// steer means that a cursor may have to move, and prune that a change has ended.
	steer, prune bool
	// reviews counts them, so that Advance asks only now and then whether to yield.
	reviews int
	// timers holds the machines whose verdict the passing of time will change.
	timers nodeHeap
	// nextStep is when a ladder opens further, and due when Advance next has work. Zero means never.
	nextStep, due time.Time
}

type placement struct{ environment, ring string }

func placementOf(m *Machine) placement { return placement{m.Environment, m.Ring} }

// cell is the machines of one ring in one environment. Those that lack either have cells too.
type cell struct {
	placement
	members []*node

	tally tally
	// failing counts machines by release, and latched those of them that have stopped trying.
	failing, latched map[string]int
	// The line for slots is in two parts, since an environment's tolerance can pass over the silent.
	queue, silentQueue nodeHeap
	// silentHolders have a reserved slot and are not there to use it.
	silentHolders map[*node]bool
}

// node is a machine with its place in the books.
type node struct {
	*Machine
	cell   *cell // nil once it is removed
	member int

	verdict   verdict
	standings []standing
	// planned is the plan of its last review, and told what that would have told it.
	planned plan
	told    instruction
	stale   bool
	due     time.Time
	// The positions in a queue and among the timers count from 1; 0 means not there.
	queueAt, timerAt int

	bucketRelease string
	bucketValue   int
}

func (n *node) bucket(release string) int {
	if release == n.bucketRelease {
		return n.bucketValue
	}
	return Bucket(n.UUID, release)
}

func (b *books) markStale(n *node) {
	if !n.stale {
		n.stale = true
		b.stale = append(b.stale, n)
	}
}

func (f *Fleet) enterCell(n *node) {
	at := placementOf(n.Machine)
	c := f.cells[at]
	if c == nil {
		c = &cell{
			placement: at, queue: newQueue(), silentQueue: newQueue(),
			failing: map[string]int{}, latched: map[string]int{}, silentHolders: map[*node]bool{},
		}
		f.cells[at] = c
	}
	n.cell, n.member = c, len(c.members)
	c.members = append(c.members, n)
}

func (f *Fleet) leaveCell(n *node) {
	c := n.cell
	c.book(n, verdict{})
	c.bookStandings(n, nil)
	f.books.timers.remove(n)
	last := len(c.members) - 1
	c.members[n.member] = c.members[last]
	c.members[n.member].member = n.member
	if c.members = slices.Delete(c.members, last, last+1); last == 0 {
		delete(f.cells, c.placement)
	}
	n.cell = nil
}

// sortedCells gives the cells a fixed order, so that nothing depends on the order of a map.
func (f *Fleet) sortedCells() []*cell {
	cells := make([]*cell, 0, len(f.cells))
	for _, c := range f.cells {
		cells = append(cells, c)
	}
	slices.SortFunc(cells, func(a, b *cell) int {
		return cmp.Or(cmp.Compare(a.environment, b.environment), cmp.Compare(a.ring, b.ring))
	})
	return cells
}

// tallyOf adds up the booked verdicts of an environment's machines that have a ring.
func (f *Fleet) tallyOf(env *environment) (sum tally) {
	for slug := range f.rings {
		if c := f.cells[placement{env.Slug, slug}]; c != nil {
			sum.merge(&c.tally)
		}
	}
	return sum
}

// book replaces a machine's verdict in the cell's counts and queues.
func (c *cell) book(n *node, v verdict) {
	old := &n.verdict
	c.tally.add(old, -1)
	c.tally.add(&v, 1)
	c.countFailure(old, -1)
	c.countFailure(&v, 1)
	if v.reserved && v.silent {
		c.silentHolders[n] = true
	} else if old.reserved {
		delete(c.silentHolders, n)
	}
	moves := old.queued != v.queued || old.silent != v.silent || old.rank != v.rank
	if moves {
		c.queueFor(old).remove(n)
	}
	n.verdict = v
	if moves && v.queued {
		heap.Push(c.queueFor(&v), n)
	}
}

func (c *cell) countFailure(v *verdict, sign int) {
	count := func(byRelease map[string]int) {
		if byRelease[v.failing] += sign; byRelease[v.failing] == 0 {
			delete(byRelease, v.failing)
		}
	}
	if v.other {
		return
	}
	if v.failing != "" {
		count(c.failing)
	}
	if v.latched {
		count(c.latched)
	}
}

func (c *cell) queueFor(v *verdict) *nodeHeap {
	if v.silent {
		return &c.silentQueue
	}
	return &c.queue
}

// maxUnbooked is how many machines a reader may plan, and so render, while it holds up the account's writes.
const maxUnbooked = 1000

// backlogged reports whether Advance has more machines to look at than a reader may.
func (f *Fleet) backlogged(now time.Time) bool {
	b := &f.books
	return len(b.stale) > maxUnbooked || (b.rescan || reached(b.due, now)) && len(f.machines) > maxUnbooked
}

// knownPlan is plan for one who looks at every machine. In a backlog it renders nothing, and takes a machine's
// values for unchanged until its review has come.
func (t *terms) knownPlan(n *node) plan {
	b, p := &t.fleet.books, n.planned
	switch {
	case !n.stale && !b.rescan && !reached(b.due, t.now):
	case !t.fleet.backlogged(t.now):
		return t.plan(n)
	case t.env == nil:
		p = plan{}
	default:
		if target := t.target(n); target != p.target {
			p = plan{target: target, action: Take, work: n.lastOffer().WorkID}
		}
	}
	p.booked = true
	return p
}

// reviewsPerYield is the least that an Advance gets done.
const reviewsPerYield = 32

// refresh brings the books up to date, unless it yields, and returns the holders whose stall halts the running
// rollout's ring.
func (f *Fleet) refresh(now time.Time) (stalled []*node, yielded bool) {
	b := &f.books
	for n := b.timers.first(); n != nil && !now.Before(n.due); n = b.timers.first() {
		b.timers.remove(n)
		b.markStale(n)
	}
	if b.rescan {
		b.rescan = false
		for _, c := range f.sortedCells() {
			for _, n := range c.members {
				b.markStale(n)
			}
		}
	}
	var t terms
	var of *cell
	for range len(b.stale) {
		if b.reviews++; b.reviews%reviewsPerYield == 0 && f.inputs.Yield != nil && f.inputs.Yield() {
			return stalled, true
		}
		n := b.stale[0]
		if b.stale, n.stale = b.stale[1:], false; n.cell == nil {
			continue
		}
		if n.cell != of {
			t, of = f.terms(n.cell, now), n.cell
		}
		if f.review(&t, n) {
			stalled = append(stalled, n)
		}
	}
	return stalled, false
}

// review applies the rules that time drives to one machine, books its verdict and sets its timer.
func (f *Fleet) review(t *terms, n *node) (halts bool) {
	if f.latest != nil && n.bucketRelease != f.latest.ReleaseUUID {
		n.bucketRelease, n.bucketValue = f.latest.ReleaseUUID, Bucket(n.UUID, f.latest.ReleaseUUID)
	}
	var due time.Time
	if n.Slot != nil {
		due, halts = f.tendSlot(t, n)
	}
	if retirable := f.retirable(n.Machine); retirable || t.heedsSilence() {
		if silentAt := f.silentAt(n.Machine); t.now.Before(silentAt) {
			due = sooner(due, silentAt)
		} else if retirable {
			n.Retired, n.Slot = true, nil
			f.saveMachine(n)
			f.announceMachine(n, EventRetired, "is ephemeral and has gone silent, so it was retired")
		}
	}
	f.tendPicks(t, n)
	p := t.plan(n)
	n.planned = p
	if told := p.instruction(n.Machine); told != n.told || told.needsOffer {
		n.told = told
		f.wake(n)
	}
	standings, again := t.standings(n, &p)
	n.cell.bookStandings(n, standings)
	if due = sooner(due, again); p.needsSlot || n.Slot != nil {
		due = sooner(due, t.upcoming(f.silentAt(n.Machine)))
	}
	v := t.judgeBy(n, &t.running, p)
	// Where silence decides nothing, no timer keeps it current.
	v.silent = v.silent && t.heedsSilence()
	n.cell.book(n, v)

	if n.timerAt == 0 || !due.Equal(n.due) {
		f.books.timers.remove(n)
		if n.due = due; !due.IsZero() {
			heap.Push(&f.books.timers, n)
		}
	}
	return halts
}
