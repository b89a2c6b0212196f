package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kedge/internal/protocol"
)

// Query picks the rows of a status. Empty filters match every machine.
type Query struct {
	Environment, Ring string
	State             protocol.MachineState
	// Search is a part of the hostname.
	Search string
	// Limit is the most rows to return, so 0 returns none.
	Limit, Offset int
}

const maxToleratedNames = 100

// survey is one look at every machine.
type survey struct {
	fleet   *Fleet
	rollout *Rollout
	now     time.Time
	query   Query
	// active is the environment at the cursor, if any.
	active *environment

	all          tally
	environments map[string]*tally
	progress     map[string][]protocol.RingProgress
	lines        map[*cell][]ticket
	excusable    map[string]*lowest[string]
	holdups      holdups
	rows         lowest[row]
}

type row struct {
	*node
	verdict verdict
}

// Status is the live view of a rollout, running or not. It shares no memory with the Fleet.
func (f *Fleet) Status(rolloutUUID string, query Query, now time.Time) (protocol.RolloutStatus, error) {
	shown, err := f.Rollout(rolloutUUID)
	if err != nil {
		return protocol.RolloutStatus{}, err
	}
	if query.State != "" && !slices.Contains(protocol.MachineStates, query.State) {
		return protocol.RolloutStatus{}, refuse(ErrInvalid, "cannot filter by state %q: the states are %v", query.State, protocol.MachineStates)
	}
	query.Offset, query.Limit = min(max(query.Offset, 0), len(f.machines)), min(max(query.Limit, 0), len(f.machines))
	query.Search = strings.ToLower(query.Search)
	s := survey{
		fleet: f, rollout: f.rollouts[rolloutUUID], now: now, query: query, active: f.environments[shown.ActiveEnvironment],
		environments: map[string]*tally{}, progress: map[string][]protocol.RingProgress{},
		lines: map[*cell][]ticket{}, excusable: map[string]*lowest[string]{},
		rows: lowest[row]{keep: query.Offset + query.Limit, compare: func(a, b row) int {
			if a.Hostname != b.Hostname {
				return cmp.Compare(a.Hostname, b.Hostname)
			}
			return cmp.Compare(a.UUID, b.UUID)
		}},
	}
	for _, env := range f.order {
		s.environments[env.Slug] = &tally{}
		s.excusable[env.Slug] = &lowest[string]{keep: maxToleratedNames, compare: strings.Compare}
	}
	for _, c := range f.sortedCells() {
		s.visit(c)
	}
	return protocol.RolloutStatus{
		Rollout: shown, Summary: s.summary(shown), Environments: s.environmentProgress(), Machines: s.page(), Matched: s.rows.seen,
	}, nil
}

func (s *survey) visit(c *cell) {
	t := s.fleet.terms(c, s.now)
	a := t.admission(s.rollout)
	q := &s.query
	listed := (q.Environment == "" || q.Environment == c.environment) && (q.Ring == "" || q.Ring == c.ring)
	var sum tally
	var line []ticket
	for _, n := range c.members {
		v := t.judge(n, &a)
		if v.state == "" {
			continue
		}
		sum.add(&v, 1)
		if v.queued {
			line = append(line, ticket{v.rank, n.UUID})
		}
		if v.excusable {
			s.excusable[c.environment].add(n.Hostname)
		}
		if a.active {
			s.holdups.add(&t, &a, n, &v)
		}
		if listed && (q.State == "" || q.State == v.state) && (q.Search == "" || strings.Contains(strings.ToLower(n.Hostname), q.Search)) {
			s.rows.add(row{n, v})
		}
	}
	s.all.merge(&sum)
	s.lines[c] = line
	if t.env != nil && sum.total > 0 {
		s.environments[c.environment].merge(&sum)
		s.progress[c.environment] = append(s.progress[c.environment], s.ringProgress(&t, &a, &sum))
	}
}

func (s *survey) ringProgress(t *terms, a *admission, sum *tally) protocol.RingProgress {
	progress := protocol.RingProgress{
		Slug: t.ring.Slug, Total: sum.total, States: sum.states, Paused: t.ring.ConfigPaused,
		HaltReason: s.rollout.HaltedRings[t.ring.Slug], HoldingSlots: sum.holders, MaxInFlight: t.ring.MaxInFlight, Pct: a.pct,
	}
	if a.passed {
		progress.Pct = 100
	}
	if a.active && !a.halted && s.rollout == s.fleet.running() {
		progress.NextPct, progress.NextStepAt = s.rollout.stepAhead(t.env, t.ring, a.pct, s.now)
	}
	return progress
}

func (s *survey) environmentProgress() []protocol.EnvironmentProgress {
	all := make([]protocol.EnvironmentProgress, 0, len(s.fleet.order))
	for _, env := range s.fleet.order {
		all = append(all, protocol.EnvironmentProgress{
			Slug: env.Slug, Passed: s.rollout.passed(env), Active: env == s.active, Paused: env.ConfigPaused,
			Rings: append([]protocol.RingProgress{}, s.progress[env.Slug]...),
		})
	}
	return all
}

func (s *survey) summary(shown protocol.Rollout) protocol.RolloutSummary {
	summary := protocol.RolloutSummary{
		ActiveEnvironment: shown.ActiveEnvironment, HaltedRings: shown.HaltedRings, AwaitingApproval: shown.AwaitingApproval,
		Total: s.all.total, Eligible: s.all.eligible, StateCounts: s.all.states,
		HoldingSlots: s.all.holders, Settling: s.all.settling, StallReason: s.stallReason(), ToleratedMachines: []string{},
	}
	for _, env := range s.fleet.order {
		blocking, tolerated := s.environments[env.Slug].blocking(env)
		if env == s.active {
			summary.Blocking, summary.ActiveEnvironmentPaused = blocking, env.ConfigPaused
		}
		if names := s.excusable[env.Slug]; s.rollout.passed(env) || s.rollout.activeIn(env) && tolerated > 0 {
			summary.Tolerated += names.seen
			summary.ToleratedMachines = append(summary.ToleratedMachines, names.sorted()...)
		}
	}
	summary.ToleratedMachines = summary.ToleratedMachines[:min(len(summary.ToleratedMachines), maxToleratedNames)]
	if s.active != nil && s.rollout == s.fleet.running() {
		summary.SoakEndsAt = optional(s.fleet.soakEnd(s.rollout))
		if at, ok := s.active.schedule.afterOpen(s.now, 0); ok && at.After(s.now) {
			summary.WindowOpensAt = &at
		}
	}
	return summary
}

func (s *survey) page() []protocol.RolloutMachine {
	rows := s.rows.sorted()
	rows = rows[min(s.query.Offset, len(rows)):]
	page := make([]protocol.RolloutMachine, len(rows))
	sorted := map[*cell]bool{}
	for i, r := range rows {
		v := &r.verdict
		page[i] = protocol.RolloutMachine{
			UUID: r.UUID, Hostname: r.Hostname, Environment: r.Environment, Ring: r.Ring, Bucket: r.bucket(s.rollout.ReleaseUUID),
			Eligible: v.eligible, State: v.state, HoldsSlot: v.holds, HostState: r.hostState(), Silent: v.silent,
		}
		if v.err != nil {
			page[i].Error = v.err.Error()
		}
		if v.state == protocol.MachineQueued {
			if !sorted[r.cell] {
				slices.SortFunc(s.lines[r.cell], ticket.compare)
				sorted[r.cell] = true
			}
			ahead, _ := slices.BinarySearchFunc(s.lines[r.cell], ticket{v.rank, r.UUID}, ticket.compare)
			page[i].QueuePosition = new(ahead + 1)
		}
	}
	return page
}

// lowest keeps the first items of a stream in sorted order, without sorting the whole of it.
type lowest[T any] struct {
	keep    int
	compare func(a, b T) int
	seen    int
	items   []T
	// cut means that items[keep-1] is an upper bound on what is worth keeping.
	cut bool
}

func (l *lowest[T]) add(item T) {
	l.seen++
	if l.keep == 0 || l.cut && l.compare(item, l.items[l.keep-1]) >= 0 {
		return
	}
	if l.items = append(l.items, item); len(l.items) == 2*l.keep {
		l.items, l.cut = l.sorted(), true
	}
}

func (l *lowest[T]) sorted() []T {
	slices.SortFunc(l.items, l.compare)
	return l.items[:min(len(l.items), l.keep)]
}
