package rollout_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// world is a Fleet with all that surrounds it: a clock, a database that gets only what Drain hands over, and
// model agents. A machine's UUID is its hostname, a release's its version and a ring's its slug.
type world struct {
	tb           testing.TB
	random       *rand.Rand
	now, upSince time.Time
	fleet        *rollout.Fleet
	// standby is another replica, which lags behind.
	standby *rollout.Fleet
	agents  []*agent
	events  []rollout.Event
	serial  int

	policy    rollout.Policy
	envs      []protocol.Environment
	rings     []protocol.Ring
	releases  []protocol.Release
	rollouts  map[string]*rollout.Rollout // by release
	machines  map[string]*rollout.Machine
	reapplies rollout.Reapplies
	deleted   []string

	// values is the version of everybody's values.
	values int
	// documents is nil unless the world has real values, which are described beside the type slot.
	documents map[revision.Scope]revision.Document
	changes   map[int64]*rollout.Change
	usesAll   bool
	moved     map[*agent]bool
	// breaks says which machines each bad release fails on.
	breaks map[string]func(*agent) bool
	watch  watcher
}

// watcher sees what crosses the Fleet's edge.
type watcher interface {
	committed(rollout.Changes)
	sent(*agent, rollout.Decision)
	reported(*agent, protocol.Result)
}

type noWatcher struct{}

func (noWatcher) committed(rollout.Changes)        {}
func (noWatcher) sent(*agent, rollout.Decision)    {}
func (noWatcher) reported(*agent, protocol.Result) {}

// monday is a Monday at noon.
var monday = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

var errNoSecret = errors.New(`there is no secret "db_password"`)

func newWorld(tb testing.TB) *world {
	w := &world{
		tb: tb, random: rand.New(rand.NewPCG(1, 1)), now: monday, upSince: monday, watch: noWatcher{},
		rollouts: map[string]*rollout.Rollout{}, machines: map[string]*rollout.Machine{}, breaks: map[string]func(*agent) bool{},
		changes: map[int64]*rollout.Change{}, moved: map[*agent]bool{},
	}
	w.fleet = rollout.New(w.inputs())
	return w
}

func (w *world) inputs() rollout.Inputs {
	return rollout.Inputs{
		UpSince: w.upSince,
		Yield:   func() bool { return true },
		NewUUID: func() string { return w.name("rollout-") },
		Render: func(m *rollout.Machine, release string, view revision.View) (rollout.Rendering, error) {
			a := w.agent(m.UUID)
			if w.documents != nil {
				return w.render(a, release, view)
			}
			if a.missingSecret {
				return rollout.Rendering{}, errNoSecret
			}
			return rollout.Rendering{Hash: w.hash(a), Manifest: w.hash(a)}, nil
		},
	}
}

func (w *world) name(prefix string) string {
	w.serial++
	return prefix + strconv.Itoa(w.serial)
}

// hash leaves the placement out, so that a move alone does not hide a fault behind new work.
func (w *world) hash(a *agent) string { return strconv.Itoa(w.values*3 + a.values) }

func (w *world) agent(name string) *agent {
	for _, a := range w.agents {
		if a.name == name {
			return a
		}
	}
	w.tb.Fatalf("there is no machine %s", name)
	return nil
}

func advance(f *rollout.Fleet, now time.Time) {
	for f.Due(now) {
		f.Advance(now)
	}
}

// commit ends a transaction as the server does.
func (w *world) commit() {
	advance(w.fleet, w.now)
	changes := w.fleet.Drain()
	for _, r := range changes.Rollouts {
		w.rollouts[r.ReleaseUUID] = cloneRollout(r)
	}
	for _, m := range changes.Machines {
		w.machines[m.UUID] = cloneMachine(m)
	}
	for _, c := range changes.Staged {
		w.changes[c.Number] = cloneChange(c)
	}
	for _, c := range changes.Dropped {
		delete(w.changes, c.Number)
	}
	if r := changes.Reapplies; r != nil {
		w.reapplies = rollout.Reapplies{Environments: maps.Clone(r.Environments), Rings: maps.Clone(r.Rings)}
	}
	w.events = append(w.events, changes.Events...)
	w.watch.committed(changes)
}

func cloneRollout(r *rollout.Rollout) *rollout.Rollout {
	clone := *r
	clone.HaltedRings, clone.Stages = maps.Clone(r.HaltedRings), maps.Clone(r.Stages)
	for env, stage := range clone.Stages {
		stage.Reached, stage.EnteredRings = maps.Clone(stage.Reached), maps.Clone(stage.EnteredRings)
		clone.Stages[env] = stage
	}
	return &clone
}

func cloneMachine(m *rollout.Machine) *rollout.Machine {
	clone := *m
	clone.Offers = slices.Clone(m.Offers)
	if m.Slot != nil {
		clone.Slot = new(*m.Slot)
	}
	return &clone
}

func throughJSON[T any](tb testing.TB, value T) (loaded T) {
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &loaded)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return loaded
}

func (w *world) load() *rollout.Fleet { return w.loadInto(rollout.New(w.inputs())) }

// loadInto gives a Fleet every row and deletion of the database, in a random order.
func (w *world) loadInto(f *rollout.Fleet) *rollout.Fleet {
	puts := []func(){func() { f.PutPolicy(w.policy) }, func() { f.PutReapplies(throughJSON(w.tb, w.reapplies)) }}
	for _, env := range w.envs {
		puts = append(puts, func() { f.PutEnvironment(env) })
	}
	for _, ring := range w.rings {
		puts = append(puts, func() { f.PutRing(ring) })
	}
	for _, release := range w.releases {
		puts = append(puts, func() { f.PutRelease(release) })
		if r := w.rollouts[release.UUID]; r != nil {
			puts = append(puts, func() { f.PutRollout(throughJSON(w.tb, r)) })
		}
	}
	for _, a := range w.agents {
		puts = append(puts, func() { f.PutMachine(throughJSON(w.tb, w.machines[a.name])) })
	}
	for _, number := range slices.Sorted(maps.Keys(w.changes)) {
		puts = append(puts, func() { f.PutChange(throughJSON(w.tb, w.changes[number])) })
	}
	for _, uuid := range w.deleted {
		puts = append(puts, func() { f.RemoveMachine(uuid) }, func() { f.RemoveEnvironment(uuid) })
	}
	w.random.Shuffle(len(puts), func(i, j int) { puts[i], puts[j] = puts[j], puts[i] })
	for _, put := range puts {
		put()
	}
	return f
}

// restart kills the server and starts it again after a while.
func (w *world) restart(down time.Duration) {
	w.now = w.now.Add(down)
	w.upSince = w.now
	w.fleet, w.standby = w.load(), rollout.New(w.inputs())
	w.commit()
}

// failOver has the other replica catch up and take over.
func (w *world) failOver() {
	w.fleet, w.standby = w.loadInto(w.standby), w.fleet
	w.commit()
}

// wait lets time pass. Machines that are online stay in touch, but do no work.
func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	for _, a := range w.agents {
		if !a.offline && w.now.Sub(a.heardAt) > 3*time.Minute {
			w.hear(a)
		}
	}
	w.commit()
}

// editEnv creates or changes an environment. New ones go to the end of the order.
func (w *world) editEnv(slug string, edit func(*protocol.Environment)) {
	if w.env(slug) == nil {
		w.envs = append(w.envs, protocol.Environment{UUID: w.name("env-"), Slug: slug, PromotionOrder: 10 * (len(w.envs) + 1)})
	}
	env := w.env(slug)
	edit(env)
	w.must(rollout.CheckEnvironment(*env))
	w.fleet.PutEnvironment(*env)
	w.commit()
}

func (w *world) removeEnv(slug string) {
	w.deleted = append(w.deleted, w.env(slug).UUID)
	w.fleet.RemoveEnvironment(w.env(slug).UUID)
	w.envs = slices.DeleteFunc(w.envs, func(env protocol.Environment) bool { return env.Slug == slug })
	w.commit()
}

// editRing creates or changes a ring. New ones open at once, and halt at the second failure.
func (w *world) editRing(slug string, edit func(*protocol.Ring)) {
	if w.ring(slug) == nil {
		w.rings = append(w.rings, protocol.Ring{
			UUID: slug, Slug: slug, WaveLadder: ladder(0, 100), FailureCountThreshold: 2, OnFailure: protocol.OnFailureRevert,
		})
	}
	ring := w.ring(slug)
	edit(ring)
	w.must(rollout.CheckRing(*ring))
	w.fleet.PutRing(*ring)
	w.commit()
}

// editRelease creates or changes a release. New ones are committed after all others.
func (w *world) editRelease(version string, edit func(*protocol.Release)) {
	if w.release(version) == nil {
		at := monday.Add(time.Duration(len(w.releases)) * time.Second)
		w.releases = append(w.releases, protocol.Release{UUID: version, Version: version, CommittedAt: at, CreatedAt: at})
	}
	release := w.release(version)
	edit(release)
	w.fleet.PutRelease(*release)
	w.commit()
}

func (w *world) setPolicy(policy rollout.Policy) {
	w.policy = policy
	w.fleet.PutPolicy(policy)
	w.commit()
}

func find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

func (w *world) env(slug string) *protocol.Environment {
	return find(w.envs, func(env *protocol.Environment) bool { return env.Slug == slug })
}

func (w *world) ring(slug string) *protocol.Ring {
	return find(w.rings, func(ring *protocol.Ring) bool { return ring.Slug == slug })
}

func (w *world) release(version string) *protocol.Release {
	return find(w.releases, func(release *protocol.Release) bool { return release.UUID == version })
}

// ladder takes pairs of minutes and percent.
func ladder(pairs ...int) (steps []protocol.WaveStep) {
	for pair := range slices.Chunk(pairs, 2) {
		steps = append(steps, protocol.WaveStep{AfterSeconds: pair[0] * 60, Pct: pair[1]})
	}
	return steps
}

func (w *world) must(err error) {
	if err != nil {
		w.tb.Helper()
		w.tb.Fatal(err)
	}
}

func (w *world) join(a *agent) {
	a.heardAt = w.now
	w.agents = append(w.agents, a)
	w.fleet.Join(&rollout.Machine{UUID: a.name, Hostname: a.name, Environment: a.env, Ring: a.ring, Ephemeral: a.ephemeral}, w.now)
	w.commit()
}

func (w *world) leave(name string) {
	w.agents = slices.DeleteFunc(w.agents, func(a *agent) bool { return a.name == name })
	delete(w.machines, name)
	w.deleted = append(w.deleted, name)
	w.fleet.RemoveMachine(name)
	w.commit()
}

func (w *world) move(name, env, ring string) {
	a := w.agent(name)
	a.env, a.ring = env, ring
	w.fleet.Place(name, env, ring)
	w.commit()
}

func (w *world) pause(name string, paused bool) {
	w.agent(name).paused = paused
	w.fleet.SetPause(name, protocol.Pause{ConfigPaused: paused})
	w.commit()
}

// editValues changes what one machine's values render to.
func (w *world) editValues(name string, edit func(*agent)) {
	edit(w.agent(name))
	w.fleet.ValuesChanged(name)
	w.commit()
}

func (w *world) rotateSecret() {
	w.values++
	w.fleet.AllValuesChanged()
	w.commit()
}

func (w *world) tryStart(request rollout.Request) error {
	_, err := w.fleet.Start(request, w.now)
	w.commit()
	return err
}

func (w *world) yank(version string) {
	w.editRelease(version, func(r *protocol.Release) { r.Yanked, r.YankReason = true, "broke the db ring" })
}

func (w *world) status(version string) protocol.RolloutStatus {
	status, err := w.fleet.Status(w.rollouts[version].UUID, rollout.Query{Limit: len(w.agents)}, w.now)
	w.must(err)
	return status
}

// interim reports whether work was offered only to bring a machine's last good release up to date.
func (w *world) interim(a *agent, work protocol.WorkID) bool {
	return slices.ContainsFunc(w.machines[a.name].Offers, func(o rollout.Offer) bool { return o.WorkID == work && o.Interim })
}
