package rollout_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// TestSimulationOfChanges plays random histories of values, secrets and releases against the changeOracle. Each
// ends with every fault repaired, after which every machine must come to the stored values.
func TestSimulationOfChanges(t *testing.T) {
	playAll(t, 2000, func(t *testing.T, seed int, seen map[string]int) { newChangeSimulation(t, seed, seen).play() },
		"change.promoted", "change.halted", "change.superseded", "change.undone", "change.retried", "change.completed",
		"change.approved", "change.soaking", "change.awaiting_window", "rollout.ring_halted", "rollout.completed",
		"keys taken over", "keys left behind by an immediate change", "the failed go first", "later wave",
		"environment passed", "environment skipped", "environment vacant", "passed without an absent machine",
		"picked in place of a silent machine", "halted on silence", "a failing machine goes at once", "a failure that does not count",
		"values for the release that it fell back to", "a secret outside the windows", "no revert", "a rollout waits for a change",
		"a release carries what the last cannot render", "blocked", "a secret's undo is refused")
}

type changeSimulation struct {
	*simulation
	judge *changeOracle
}

func newChangeSimulation(t *testing.T, seed int, seen map[string]int) *changeSimulation {
	s := &simulation{seed: seed}
	s.world = newWorld(failure{t, s})
	s.random, s.documents = rand.New(rand.NewPCG(uint64(seed), 1)), map[revision.Scope]revision.Document{}
	judge := &changeOracle{w: s.world, seen: seen, proven: map[slot]string{}, records: map[*agent]*record{}, admitted: map[[2]string]bool{}}
	s.watch, s.gated = judge, s.chance(40)
	s.restart(pick(s, beginnings...).Sub(s.now))
	return &changeSimulation{s, judge}
}

// sharedActions are those of the simulation of rollouts that this one plays too.
var sharedActions = []string{
	"converge", "step", "poll", "lose an answer", "run", "report", "drift", "flap", "wait", "toggle offline", "toggle sick",
	"toggle observing", "toggle local pause", "toggle pause", "leave", "edit an environment", "pause a ring or environment",
	"restart", "reload", "fail over",
}

type changeAction struct {
	name   string
	weight int
	do     func(s *changeSimulation, a *agent)
}

var changeActions = []changeAction{
	{"edit", 22, (*changeSimulation).edit},
	{"correct", 4, func(s *changeSimulation, _ *agent) { s.withChange(s.correct) }},
	{"undo", 3, func(s *changeSimulation, _ *agent) { s.withChange(s.undo) }},
	{"retry", 4, func(s *changeSimulation, _ *agent) { s.withChange(s.retry) }},
	{"approve", 6, func(s *changeSimulation, _ *agent) { s.approveAll() }},
	{"ship", 6, func(s *changeSimulation, _ *agent) { s.ship() }},
	{"join", 3, func(s *changeSimulation, _ *agent) { s.enrol(pick(s.simulation, s.envs...).Slug) }},
	{"move", 2, func(s *changeSimulation, a *agent) {
		s.moved[a] = true
		s.move(a.name, pick(s.simulation, a.env, pick(s.simulation, s.envs...).Slug), pick(s.simulation, s.rings...).Slug)
	}},
	{"hang up", 2, func(s *changeSimulation, a *agent) {
		a.offline = true
		s.fleet.SetDisconnected(a.name, true)
		s.commit()
	}},
	{"die on new work", 3, func(s *changeSimulation, _ *agent) {
		for range 1 + s.random.IntN(2) {
			for _, a := range s.agents {
				if !a.offline {
					s.poll(a)
					a.offline = a.todo
				}
			}
			s.wait(11 * time.Minute)
		}
	}},
	// An agent names the release that it is trying, also while it only tries again.
	{"begin again", 3, func(_ *changeSimulation, a *agent) {
		if a.told != a.good && !a.observing {
			a.todo, a.enforced = true, a.told
		}
	}},
	{"reapply", 1, func(s *changeSimulation, a *agent) {
		s.fleet.ReapplyMachine(a.name)
		s.commit()
	}},
	{"come to rest", 3, func(s *changeSimulation, _ *agent) { s.checkRest() }},
}

var changeDeck = sync.OnceValue(func() (deck []changeAction) {
	for _, action := range actions {
		if slices.Contains(sharedActions, action.name) {
			shared := changeAction{name: action.name, do: func(s *changeSimulation, a *agent) { action.do(s.simulation, a) }}
			deck = append(deck, slices.Repeat([]changeAction{shared}, action.weight)...)
		}
	}
	for _, action := range changeActions {
		deck = append(deck, slices.Repeat([]changeAction{action}, action.weight)...)
	}
	return deck
})

func (s *changeSimulation) play() {
	for _, slug := range envSlugs[pick(s.simulation, 0, 1, 1, 1, 2):] {
		s.editEnv(slug, func(*protocol.Environment) {})
	}
	for _, slug := range ringSlugs[s.random.IntN(2):] {
		s.editRing(slug, func(ring *protocol.Ring) {
			s.randomRing(ring)
			ring.WaveLadder, ring.StallTimeoutSeconds = ladder(0, 100), 0
		})
	}
	for i := range pick(s.simulation, 3, 4, 5, 6, 9) {
		s.enrol(s.envs[max(0, len(s.envs)-1-i%pick(s.simulation, 1, 2, 3))].Slug)
	}
	s.editRelease("v0.0.1", func(*protocol.Release) {})
	s.staff()
	s.must(s.tryStart(rollout.Request{ReleaseUUID: "v0.0.1"}))
	s.until("the first release gets through", func() bool { return s.fleet.Running() == "" })
	for _, env := range s.envs {
		s.editEnv(env.Slug, s.randomEnv)
	}
	for range 15 + s.random.IntN(50) {
		action, a := pick(s.simulation, changeDeck()...), pick(s.simulation, s.agents...)
		s.note(action.name, a.name)
		action.do(s, a)
	}
	s.checkReload()
	s.checkRest()
	s.heal()
}

func (s *changeSimulation) enrol(env string) {
	a := &agent{name: s.name("m"), env: env, ring: pick(s.simulation, s.rings...).Slug, givesUp: s.chance(50)}
	s.note("join", a.name+" "+a.env+" "+a.ring)
	s.join(a)
}

// staff gives each environment a machine, without which no rollout passes it.
func (s *changeSimulation) staff() {
	for _, env := range s.envs {
		if !slices.ContainsFunc(s.agents, func(a *agent) bool { return a.env == env.Slug }) {
			s.enrol(env.Slug)
		}
	}
}

func (s *changeSimulation) ship() {
	version := s.build()
	s.must(s.tryStart(rollout.Request{ReleaseUUID: version}))
}

func (s *changeSimulation) edit(a *agent) {
	scope := pick(s.simulation, accountScope, accountScope, accountScope, secretScope, secretScope, revision.Scope{Kind: revision.Ring, Name: a.ring},
		revision.Scope{Kind: revision.Environment, Name: a.env}, revision.Scope{Kind: revision.Machine, Name: a.name})
	keys := pick(s.simulation, []string{"a"}, []string{"b"}, []string{"a", "b"})
	if scope == secretScope {
		keys = []string{pick(s.simulation, "", "", a.env)}
	}
	values := map[string]string{}
	for _, key := range keys {
		values[key] = s.name("x") + pick(s.simulation, "", "", "", "", "", "", "", "", "bad", "bad", "bad", "unfit")
	}
	s.set(scope, values, s.chance(12))
}

func (s *changeSimulation) set(scope revision.Scope, values map[string]string, immediate bool) {
	number := s.propose(scope, values, immediate)
	s.note("change "+strconv.FormatInt(number, 10), fmt.Sprint(scope, values, " immediate ", immediate))
	s.judge.edited(number, scope, values, immediate)
	s.commit()
}

// withChange prefers a halted change.
func (s *changeSimulation) withChange(do func(*edit)) {
	edits := s.judge.edits
	if halted := slices.DeleteFunc(slices.Clone(edits), func(e *edit) bool { return e.status != protocol.ChangeHalted }); len(halted) > 0 && s.chance(70) {
		edits = halted
	}
	if len(edits) > 0 {
		do(pick(s.simulation, edits...))
	}
}

func (s *changeSimulation) correct(e *edit) {
	values := map[string]string{}
	for _, key := range append([]string{"", "a", "b"}, envSlugs...) {
		if text := e.values[slot{e.scope, key}]; text != "" && (len(values) == 0 || strings.HasSuffix(text, "bad")) {
			values[key] = s.name("x")
		}
	}
	if len(values) > 0 {
		s.set(e.scope, values, false)
	}
}

func (s *changeSimulation) undo(e *edit) {
	allowed := e.unfinished() || e.status == protocol.ChangeCompleted
	for at, text := range e.values {
		allowed = allowed && at.in(s.documents[at.scope]) == text
		for _, other := range s.judge.edits {
			allowed = allowed && (other == e || !other.unfinished() || other.values[at] == "")
		}
	}
	if allowed && e.scope == secretScope && !e.unfinished() && !s.changes[e.number].Kept {
		allowed = false
		s.judge.seen["a secret's undo is refused"]++
	}
	allowed = allowed && !s.hides(e)
	s.note("undo", strconv.FormatInt(e.number, 10))
	if err := s.tryUndo(e.number); allowed != (err == nil) || err != nil && !errors.Is(err, rollout.ErrConflict) {
		s.judge.fail(8, "the undo of change %d gave %v", e.number, err)
	}
	if allowed {
		s.judge.undone(e)
		s.commit()
	}
}

// hides reports whether a change that an environment has been given overrides a later one, and its undo would not.
func (s *changeSimulation) hides(e *edit) bool {
	layers := []revision.Kind{revision.Account, revision.Environment, revision.Ring}
	if !e.immediate && !slices.Contains(slices.Collect(maps.Values(e.has)), true) {
		return false
	}
	return slices.ContainsFunc(s.judge.edits, func(later *edit) bool {
		below := slices.Index(layers, later.scope.Kind)
		if later.number <= e.number || later.status == protocol.ChangeUndone || below < 0 || below >= slices.Index(layers, e.scope.Kind) {
			return false
		}
		return slices.ContainsFunc([]string{"a", "b"}, func(key string) bool {
			at := slot{e.scope, key}
			return later.values[slot{later.scope, key}] != "" && e.values[at] != "" && e.earlier[at] == ""
		})
	})
}

func (s *changeSimulation) retry(e *edit) {
	if s.fleet.RetryChange(e.number) == nil {
		s.note("retried", strconv.FormatInt(e.number, 10))
		s.judge.retried(e)
		s.commit()
	}
}

func (s *changeSimulation) approveAll() {
	for _, e := range s.judge.edits {
		if e.status != protocol.ChangeRunning {
			continue
		}
		if env := s.change(e.number).ActiveEnvironment; s.fleet.ApproveChange(e.number, env) == nil {
			e.approved[env] = true
			s.commit()
		}
	}
	if uuid := s.fleet.Running(); uuid != "" {
		if r, _ := s.fleet.Rollout(uuid); s.fleet.Approve(uuid, r.ActiveEnvironment, s.now) == nil {
			s.commit()
		}
	}
}

// rest lets all happen that needs neither a gate nor a person.
func (s *changeSimulation) rest() {
	s.converge()
	s.wait(rollout.SilentAfter)
	for range 100 {
		s.converge()
		if !slices.ContainsFunc(s.agents, func(a *agent) bool {
			m := s.machines[a.name]
			return m.Slot != nil && m.Slot.Started && s.judge.recordOf(a).verdict == "ok" && !s.interim(a, s.judge.recordOf(a).sent)
		}) {
			return
		}
		s.wait(time.Minute)
	}
	s.tb.Fatal("the machines never settle")
}

// checkRest checks what must have happened once nothing is moving.
func (s *changeSimulation) checkRest() {
	s.rest()
	o := s.judge
	waiting := slices.ContainsFunc(s.agents, func(a *agent) bool { return a.offline && o.placed(a) && !o.silentSince(a.heardAt) })
	for _, e := range o.edits {
		if e.status != protocol.ChangeRunning {
			continue
		}
		shown := s.change(e.number)
		if shown.Blocked {
			o.seen["blocked"]++
		}
		pickedAway := slices.ContainsFunc(s.agents, func(a *agent) bool { _, picked := o.recordOf(a).picked[e]; return picked && a.offline })
		if len(shown.Gates) == 0 && !shown.Blocked && !waiting && !pickedAway {
			s.tb.Fatalf("change %d is not moving and does not say why: %+v", e.number, shown)
		}
		if (shown.Blocked || len(shown.Gates) > 0 && shown.Machines.Pending == 0) && o.cursor.AwaitsChange == e.number && s.fleet.Running() != "" {
			o.fail(9, "a rollout waits for change %d, which is not moving", e.number)
		}
	}
	for _, a := range s.agents {
		s.checkAtRest(a)
	}
}

// checkAtRest checks that a machine which nothing holds back has tried all that is due to it, on the release that it runs.
func (s *changeSimulation) checkAtRest(a *agent) {
	o := s.judge
	r, ring, env := o.recordOf(a), s.ring(a.ring), s.env(a.env)
	if a.offline || a.observing || o.paused(a) || ring.MaxInFlight > 0 || a.enforced.ReleaseUUID != a.good.ReleaseUUID ||
		!o.admitted[[2]string{a.good.ReleaseUUID, a.env}] || ring.OnFailure == protocol.OnFailureHold {
		return
	}
	open := inside(env.MaintenanceWindows, s.now)
	tried := func(g given) bool {
		for work := range r.works {
			if work.ReleaseUUID == a.good.ReleaseUUID && work.ValuesHash == g.hash() {
				return true
			}
		}
		_, unfit := s.manifest(a, a.good.ReleaseUUID, g)
		return unfit != nil
	}
	triedDue := tried(o.due(a, nil))
	for _, e := range o.edits {
		if e.status != protocol.ChangeRunning || e.immediate {
			continue
		}
		triedDue = triedDue || tried(o.due(a, e))
		alters, unfit := o.effect(a, e)
		if alters && !unfit && e.entered[a.env] && s.changes[e.number].Cursor == env.UUID && (open || e.scope == secretScope) &&
			o.failing(a, e) && !r.excused[e] && !r.failed[e] {
			o.fail(6, "%s is failing, and has not been given change %d", a.name, e.number)
		}
	}
	if uses, _ := s.manifest(a, a.good.ReleaseUUID, o.due(a, nil)); !triedDue && (open || uses[2] != "" && uses[2] != givenIn(a.good)[2] && !s.moved[a]) {
		o.fail(6, "%s runs %s, and has not been given %q there", a.name, a.good.ReleaseUUID, o.due(a, nil).hash())
	}
}

// heal repairs what only a person can. Every change must then complete, and leave nothing behind.
func (s *changeSimulation) heal() {
	s.note("heal", "")
	for _, a := range s.agents {
		a.offline, a.sick, a.localPause = false, false, false
		a.observing, a.todo = false, a.todo || a.observing && a.told != a.enforced
		s.hear(a)
		s.pause(a.name, false)
	}
	for _, ring := range s.rings {
		s.editRing(ring.Slug, func(ring *protocol.Ring) { ring.ConfigPaused = false })
	}
	for _, env := range s.envs {
		s.editEnv(env.Slug, func(env *protocol.Environment) { env.ConfigPaused, env.MaintenanceWindows = false, nil })
	}
	s.staff()
	s.correctAll()
	s.converge()
	s.editRelease("v2.0.1", func(r *protocol.Release) { r.Fixes = s.releases[len(s.releases)-2].UUID })
	s.until("the hotfix gets through", func() bool {
		if r := s.rollouts["v2.0.1"]; r == nil || r.Status == protocol.RolloutHalted {
			s.must(s.tryStart(rollout.Request{ReleaseUUID: "v2.0.1"}))
		}
		for _, e := range s.judge.edits {
			s.retry(e)
		}
		return s.rollouts["v2.0.1"].Status == protocol.RolloutCompleted
	})
	s.until("every change completes", func() bool {
		for _, e := range s.judge.edits {
			s.retry(e)
		}
		return !slices.ContainsFunc(s.judge.edits, (*edit).unfinished)
	})
	s.checkEnd()
}

func (s *changeSimulation) checkEnd() {
	s.rest()
	for _, a := range s.agents {
		if want := merge(a, func(at slot) string { return at.in(s.documents[at.scope]) }); a.enforced.ValuesHash != want.hash() {
			s.tb.Fatalf("in the end %s has %q, and not the stored %q", a.name, a.enforced.ValuesHash, want.hash())
		}
	}
	for _, c := range s.changes {
		if c.EndedIn == 0 || c.Kept || c.Scope == secretScope && len(c.Before)+len(c.After) > 0 {
			s.tb.Fatalf("no machine needs change %d, and it is still kept", c.Number)
		}
	}
}

// correctAll corrects in waves a bad value that no machine can have, and any other at once.
func (s *changeSimulation) correctAll() {
	for _, e := range slices.Clone(s.judge.edits) {
		for _, key := range append([]string{"", "a", "b"}, envSlugs...) {
			at := slot{e.scope, key}
			spread := slices.ContainsFunc(s.judge.edits, func(old *edit) bool {
				return faulty(old.values[at]) && (old.staged() || old.successor != nil) && len(old.has)+len(old.entered) > 0
			})
			if spread = spread || faulty(s.judge.proven[at]); spread || faulty(at.in(s.documents[e.scope])) {
				s.set(e.scope, map[string]string{key: s.name("x")}, spread)
			}
		}
	}
}

func faulty(text string) bool {
	return strings.HasSuffix(text, "bad") || strings.HasSuffix(text, "unfit")
}

func (s *changeSimulation) until(what string, done func() bool) {
	for range 100 {
		if s.converge(); done() {
			return
		}
		s.approveAll()
		s.converge()
		s.wait(5 * time.Minute)
	}
	var state []any
	for _, e := range s.judge.edits {
		if e.unfinished() {
			state = append(state, s.change(e.number))
		}
	}
	if uuid := s.fleet.Running(); uuid != "" {
		status, _ := s.fleet.Status(uuid, rollout.Query{}, s.now)
		state = append(state, status.Summary)
	}
	s.tb.Fatalf("not true in the end: %s\n%+v", what, state)
}
