package rollout

import (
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
	cells        map[*cell]*cellSurvey
	// excusable holds hostnames by environment.
	excusable map[string][]string
	holdups   holdups
	// moving means that a machine of the active environment may get further with no help.
	moving  bool
	matched int
	rows    []row
}

type cellSurvey struct {
	terms     terms
	admission admission
	line      []ticket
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
	query.Offset, query.Limit = max(query.Offset, 0), max(query.Limit, 0)
	query.Search = strings.ToLower(query.Search)
	s := survey{
		fleet: f, rollout: f.rollouts[rolloutUUID], now: now, query: query, active: f.environments[shown.ActiveEnvironment],
		environments: map[string]*tally{}, progress: map[string][]protocol.RingProgress{},
		cells: map[*cell]*cellSurvey{}, excusable: map[string][]string{},
	}
	if query.Limit > 0 {
		s.rows = make([]row, 0, len(f.machines))
	}
	for _, env := range f.order {
		s.environments[env.Slug] = &tally{}
	}
	for _, c := range f.sortedCells() {
		s.visit(c)
	}
	return protocol.RolloutStatus{
		Rollout: shown, Summary: s.summary(shown), Environments: s.environmentProgress(), Machines: s.page(), Matched: s.matched,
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
			s.excusable[c.environment] = append(s.excusable[c.environment], n.Hostname)
		}
		if a.active {
			s.holdups.add(&t, &a, n, &v)
			s.moving = s.moving || t.mayMove(s.rollout, &a, n, &v)
		}
		if listed && (q.State == "" || q.State == v.state) && (q.Search == "" || strings.Contains(strings.ToLower(n.Hostname), q.Search)) {
			if s.matched++; q.Limit > 0 {
				s.rows = append(s.rows, row{n.Hostname, n})
			}
		}
	}
	s.all.merge(&sum)
	s.cells[c] = &cellSurvey{t, a, line}
	if t.env != nil && sum.total > 0 {
		s.environments[c.environment].merge(&sum)
		s.progress[c.environment] = append(s.progress[c.environment], s.ringProgress(&t, &a, &sum))
	}
}

func (s *survey) ringProgress(t *terms, a *admission, sum *tally) protocol.RingProgress {
	progress := protocol.RingProgress{
		Slug: t.ring.Slug, Total: sum.total, States: sum.states, Paused: t.ring.ConfigPaused,
		HaltReason: s.rollout.HaltedRings[t.ring.Slug], HoldingSlots: sum.holders, MaxInFlight: t.ring.MaxInFlight, Pct: a.pct,
		InHaltedRing: sum.spared, Waves: t.ring.Waves,
	}
	if a.active && !a.entered {
		progress.WaitsFor = slices.Clone(t.ring.After)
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
		HoldingSlots: s.all.holders, Settling: s.all.settling, StallReason: s.stallReason(), NeedsFix: s.needsFix(), Gates: protocol.Gates{},
	}
	for _, env := range s.fleet.order {
		blocking, tolerated := s.environments[env.Slug].blocking(env)
		if env == s.active {
			summary.Blocking, summary.ActiveEnvironmentPaused = blocking, env.ConfigPaused
		}
		if names := s.excusable[env.Slug]; s.rollout.passed(env) || s.rollout.activeIn(env) && tolerated > 0 {
			summary.Tolerated += len(names)
			summary.ToleratedMachines = append(summary.ToleratedMachines, names...)
		}
	}
	summary.ToleratedMachines = append([]string{}, sortedRange(summary.ToleratedMachines, 0, maxToleratedNames, strings.Compare)...)
	if s.active != nil && s.rollout == s.fleet.running() {
		p := s.fleet.passageOf(s.rollout)
		summary.Gates, summary.SoakEndsAt = p.shut(s.now), optional(p.soakEnd())
		if window := summary.Gates.Find(protocol.GateWindow); window != nil {
			summary.WindowOpensAt = window.OpensAt
		}
	}
	return summary
}
