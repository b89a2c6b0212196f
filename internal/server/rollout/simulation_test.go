package rollout_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

var (
	histories = flag.Int("histories", 0, "how many histories each simulation plays, if not its usual number")
	firstSeed = flag.Int("seed", 0, "the seed of the first history")
)

// TestSimulation plays random histories against the oracle. Each ends with a good hotfix, which must get through.
func TestSimulation(t *testing.T) {
	playAll(t, 10_000, func(t *testing.T, seed int, seen map[string]int) { newSimulation(t, seed, seen).play() },
		"rollout.promoted", "rollout.completed", "rollout.ring_halted", "rollout.halted", "rollout.superseded", "rollout.cancelled",
		"rollout.approved", "rollout.soaking", "rollout.tolerated", "rollout.awaiting_window", "machine.stalled", "machine.retired",
		"machine.rejoined", "automatic start", "last free slot", "ahead of the ladder", "catch-up", "stay on a yanked release",
		"start inside a window", "start after midnight", "ladder across daylight saving", "tolerated machine returned", "stall explained",
		"first wave", "later wave", "ring entered after another", "halted on latched machines", "needs a fix",
		"a holder took a wave's turn")
}

// playAll plays the histories, and fails unless each of the wanted things was seen in one.
func playAll(t *testing.T, usual int, play func(t *testing.T, seed int, seen map[string]int), wanted ...string) {
	total, shards := cmp.Or(*histories, usual), runtime.GOMAXPROCS(0)
	if testing.Short() {
		total = min(total, usual/20)
	}
	var mutex sync.Mutex
	seen := map[string]int{}
	t.Run("histories", func(t *testing.T) {
		for shard := range shards {
			t.Run(strconv.Itoa(shard), func(t *testing.T) {
				t.Parallel()
				own := map[string]int{}
				for i := shard; i < total; i += shards {
					play(t, *firstSeed+i, own)
				}
				mutex.Lock()
				defer mutex.Unlock()
				for what, times := range own {
					seen[what] += times
				}
			})
		}
	})
	t.Log(seen)
	if t.Failed() || total < usual {
		return
	}
	// An invariant that no history comes near proves nothing.
	for _, what := range wanted {
		if seen[what] == 0 {
			t.Errorf("no history had: %s", what)
		}
	}
}

type simulation struct {
	*world
	*oracle
	seed int
	// story is what has happened, for the message of a failure.
	story []entry
	// gated histories use approvals, soaks, tolerances and windows.
	gated bool
}

type entry struct {
	at     time.Time
	action string
	about  string
}

// failure adds the story to every fatal message.
type failure struct {
	testing.TB
	simulation *simulation
}

func (f failure) Fatal(args ...any) { f.Fatalf("%s", fmt.Sprint(args...)) }

func (f failure) Fatalf(format string, args ...any) {
	var story strings.Builder
	for _, e := range f.simulation.story {
		fmt.Fprintf(&story, "\n%s %s %s", e.at.Format("Jan 2 15:04:05"), e.action, e.about)
	}
	for _, a := range f.simulation.agents {
		stored, _ := json.Marshal(f.simulation.machines[a.name])
		fmt.Fprintf(&story, "\n%s", stored)
	}
	for _, number := range slices.Sorted(maps.Keys(f.simulation.changes)) {
		if c := f.simulation.changes[number]; c.EndedIn == 0 || c.Kept {
			stored, _ := json.Marshal(c)
			fmt.Fprintf(&story, "\n%s", stored)
		}
	}
	f.TB.Fatalf("%s\nTo play it again: -seed %d -histories 1%s", fmt.Sprintf(format, args...), f.simulation.seed, &story)
}

var (
	envSlugs  = []string{"dev", "staging", "prod"}
	ringSlugs = []string{"db", "web"}
	ladders   = [][]protocol.WaveStep{
		ladder(0, 100), ladder(0, 100), ladder(0, 50, 5, 100), ladder(0, 10, 5, 40, 90, 100), ladder(2, 100), ladder(0, 30, 10, 70),
	}
	// Most histories begin just before the clocks change in one of these zones.
	schedules = [][]protocol.Window{
		{{Start: "22:00", End: "03:00", Timezone: "Europe/London"}},
		{{Start: "01:30", End: "02:30", Timezone: "America/New_York"}, {Start: "20:00", End: "24:00"}},
		{{Days: []string{"sat", "tue"}, Start: "23:30", End: "01:30", Timezone: "Europe/London"}},
		{{Start: "02:00", End: "02:00", Days: []string{"Sunday", "wed"}, Timezone: "America/New_York"}},
	}
	beginnings = []time.Time{
		time.Date(2026, time.March, 28, 23, 40, 0, 0, time.UTC), time.Date(2026, time.October, 24, 23, 10, 0, 0, time.UTC),
		time.Date(2026, time.March, 8, 6, 20, 0, 0, time.UTC), time.Date(2026, time.November, 1, 5, 20, 0, 0, time.UTC), monday,
	}
	waits = []time.Duration{time.Second, 30 * time.Second, 2 * time.Minute, 5 * time.Minute, 11 * time.Minute, 11 * time.Minute, 47 * time.Minute, 3 * time.Hour}
)

func newSimulation(t *testing.T, seed int, seen map[string]int) *simulation {
	s := &simulation{seed: seed}
	s.world = newWorld(failure{t, s})
	s.random = rand.New(rand.NewPCG(uint64(seed), 0))
	s.oracle = newOracle(s.world, seen)
	s.watch, s.gated = s.oracle, s.chance(50)
	s.restart(pick(s, beginnings...).Sub(s.now))
	return s
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *simulation) chance(pct int) bool { return s.random.IntN(100) < pct }

func (s *simulation) note(action, about string) {
	s.story = append(s.story, entry{s.now, action, about})
}

func (s *simulation) play() {
	for _, slug := range envSlugs[pick(s, 0, 1, 1, 1, 2):] {
		s.editEnv(slug, s.randomEnv)
	}
	for _, slug := range ringSlugs[s.random.IntN(2):] {
		s.editRing(slug, s.randomRing)
	}
	for i := range 3 + s.random.IntN(4) {
		s.joinAt(s.envs[i%len(s.envs)].Slug)
	}
	s.ship()
	for range 15 + s.random.IntN(70) {
		s.act()
		if s.chance(15) {
			s.checkStatus()
		}
	}
	s.checkReload()
	s.checkStall()
	s.heal()
}

func (s *simulation) randomEnv(env *protocol.Environment) {
	if s.gated {
		env.RequiresApproval, env.SoakSeconds, env.OfflineTolerancePct = s.chance(20), pick(s, 0, 0, 240, 900), pick(s, 0, 34, 50)
		env.MaintenanceWindows = pick(s, nil, nil, pick(s, schedules...))
	}
}

func (s *simulation) randomRing(ring *protocol.Ring) {
	ring.WaveLadder = pick(s, ladders...)
	ring.FailureCountThreshold, ring.FailurePctThreshold = pick(s, 0, 1, 1, 2, 10), pick(s, 0, 50)
	ring.MaxInFlight, ring.MinSettleSeconds, ring.StallTimeoutSeconds = pick(s, 0, 0, 1, 1, 2), pick(s, 0, 0, 60), pick(s, 0, 0, 900)
	ring.OnFailure = pick(s, protocol.OnFailureRevert, protocol.OnFailureRevert, protocol.OnFailureHold)
	if ring.Waves, ring.After = s.chance(30), nil; ring.Slug == "web" && s.ring("db") != nil && s.chance(40) {
		ring.After = []string{"db"}
	}
}

func (s *simulation) joinAt(env string) {
	a := &agent{name: s.name("m"), env: env, ring: pick(s, s.rings...).Slug, ephemeral: s.chance(15), givesUp: s.chance(50)}
	s.note("join", a.name+" "+a.env+" "+a.ring)
	s.join(a)
}

// build makes a release that may be bad, a hotfix, or of interest to automation.
func (s *simulation) build() string {
	version := "v1.0." + strconv.Itoa(len(s.releases)+s.seed%1000)
	if s.chance(35) {
		ring := pick(s, "", "db", "web")
		s.breaks[version] = func(a *agent) bool { return ring == "" || a.ring == ring }
	}
	fixes := ""
	if len(s.releases) > 0 && s.chance(40) {
		fixes = s.releases[len(s.releases)-1].UUID
	}
	s.note("build", version)
	s.editRelease(version, func(r *protocol.Release) {
		r.Fixes, r.Tracked, r.IsLatest, r.IsCanary = fixes, s.chance(30), s.chance(30), s.chance(30)
	})
	return version
}

func (s *simulation) ship() { s.post(s.build()) }

func (s *simulation) post(version string) {
	request := rollout.Request{ReleaseUUID: version, Protected: s.chance(15), Force: s.chance(30)}
	var want error
	if r := s.rollouts[s.current]; s.release(version).Yanked {
		want = rollout.ErrInvalid
	} else if s.isRunning(s.current) && r.Protected && s.current != version && !request.Force {
		want = rollout.ErrConflict
	}
	s.note("start", version)
	if err := s.tryStart(request); !errors.Is(err, want) {
		s.tb.Fatalf("starting %+v gave %v, not %v", request, err, want)
	}
}

func (s *simulation) approve() {
	if r := s.rollouts[s.current]; s.fleet.Approve(r.UUID, s.status(s.current).Rollout.ActiveEnvironment, s.now) == nil {
		s.note("approve", s.current)
		s.runs[s.current].approved[r.Cursor.EnvironmentUUID] = true
		s.commit()
	}
}

// checkReload compares the Fleet with one loaded from the database, which must find nothing left to do.
func (s *simulation) checkReload() {
	loaded := s.load()
	advance(loaded, s.now)
	if c := loaded.Drain(); len(c.Machines)+len(c.Rollouts)+len(c.Staged)+len(c.Events) > 0 {
		s.tb.Fatalf("a reloaded fleet had more to do: %+v", c)
	}
	if kept, fresh := s.fleet.Books(), loaded.Books(); !reflect.DeepEqual(kept, fresh) {
		s.tb.Fatalf("the books differ from those of a reloaded fleet:\n%+v\n%+v", kept, fresh)
	}
	for _, a := range s.agents {
		if kept, fresh := s.fleet.Assign(a.name, s.now), loaded.Assign(a.name, s.now); !sameDecision(kept, fresh) {
			s.tb.Fatalf("%s is told %+v, but %+v after a reload", a.name, kept, fresh)
		}
	}
}

// checkStall lets everything come to rest. A rollout that is still running must say why, or await a step.
func (s *simulation) checkStall() {
	s.converge()
	s.wait(rollout.SilentAfter)
	s.converge()
	if !s.isRunning(s.current) {
		return
	}
	status := s.checkStatus()
	if status.Summary.NeedsFix {
		s.seen["needs a fix"]++
		if status.Summary.StallReason == "" || status.Summary.Blocking.Settling > 0 {
			s.tb.Fatalf("the rollout needs a fix that it does not name, or is still settling: %+v", status)
		}
	}
	if status.Summary.StallReason != "" {
		s.seen["stall explained"]++
	} else if nextStep(status).IsZero() {
		s.tb.Fatalf("the rollout is not moving and does not say why: %+v", status)
	}
}

// nextStep is when a ladder next opens in a ring that has machines waiting.
func nextStep(status protocol.RolloutStatus) (next time.Time) {
	for _, env := range status.Environments {
		for _, ring := range env.Rings {
			if at := ring.NextStepAt; at != nil && ring.States.Waiting > 0 && (next.IsZero() || at.Before(next)) {
				next = *at
			}
		}
	}
	return next
}

// heal repairs what only a person can, leaves slots, gates and failures as they are, and ships a good hotfix.
func (s *simulation) heal() {
	s.note("heal", "")
	s.setPolicy(rollout.Policy{})
	for _, ring := range s.rings {
		if steps := ring.WaveLadder; ring.ConfigPaused || steps[len(steps)-1].Pct < 100 {
			s.editRing(ring.Slug, func(ring *protocol.Ring) { ring.ConfigPaused, ring.WaveLadder = false, ladder(0, 20, 5, 100) })
		}
	}
	for _, a := range s.agents {
		a.offline, a.sick, a.localPause = false, false, false
		a.observing, a.todo = false, a.todo || a.observing && a.told != a.enforced
		s.hear(a)
		if a.paused {
			s.pause(a.name, false)
		}
		s.editValues(a.name, func(a *agent) { a.missingSecret = false })
	}
	var away []*agent
	for _, env := range s.envs {
		if env.ConfigPaused {
			s.editEnv(env.Slug, func(env *protocol.Environment) { env.ConfigPaused = false })
		}
		if a := s.staff(&env); a != nil {
			away = append(away, a)
		}
	}
	s.wait(rollout.SilentAfter)

	s.editRelease("v2.0.0", func(r *protocol.Release) { r.Fixes = s.current })
	s.must(s.tryStart(rollout.Request{ReleaseUUID: "v2.0.0", Force: true}))
	s.until("the hotfix gets through", func() bool { return s.rollouts["v2.0.0"].Status == protocol.RolloutCompleted })
	for _, a := range away {
		s.seen["tolerated machine returned"]++
		a.offline = false
	}
	s.until("every machine catches up", func() bool {
		return !slices.ContainsFunc(s.agents, func(a *agent) bool { return s.placed(a) && a.enforced.ReleaseUUID != "v2.0.0" })
	})
}

// staff makes sure that an environment has a machine, and takes one offline if it can tolerate that.
func (s *simulation) staff(env *protocol.Environment) (away *agent) {
	var members []*agent
	for _, a := range s.agents {
		if a.env == env.Slug {
			members = append(members, a)
		}
	}
	if len(members) == 0 {
		s.joinAt(env.Slug)
	}
	// One that is in the middle of work under a slot may be down because of it, and rightly holds up the ring.
	if len(members)*env.OfflineTolerancePct >= 100 && s.machines[members[0].name].Slot == nil {
		members[0].offline = true
		return members[0]
	}
	return nil
}

// until lets agents work, approves, and skips to each moment that the status names.
func (s *simulation) until(what string, done func() bool) {
	for range 60 {
		s.converge()
		s.approve()
		if s.converge(); done() {
			return
		}
		status := s.checkStatus()
		next := nextStep(status)
		if at := status.Summary.WindowOpensAt; at != nil {
			next = *at
		} else if at := status.Summary.SoakEndsAt; at != nil {
			next = *at
		}
		switch {
		case status.Summary.Settling > 0, status.Summary.AwaitingApproval:
			s.wait(time.Minute)
		case status.Summary.SoakEndsAt != nil && s.chance(25):
			s.wait(time.Minute)
			s.flap(pick(s, s.agents...))
		case next.After(s.now):
			s.wait(next.Sub(s.now))
		default:
			s.wait(s.untilAnyWindow())
		}
	}
	s.tb.Fatalf("not true in the end: %s\n%+v", what, s.status(s.current))
}

// untilAnyWindow is the time to the next opening of a window that a machine with work to do is waiting for.
func (s *simulation) untilAnyWindow() time.Duration {
	for _, a := range s.agents {
		if s.placed(a) && a.enforced.ReleaseUUID != s.current && !s.isRunning(s.current) {
			at := s.now
			for !inside(s.env(a.env).MaintenanceWindows, at) {
				at = at.Truncate(tick).Add(tick)
			}
			return max(at.Sub(s.now), time.Minute)
		}
	}
	return time.Minute
}
