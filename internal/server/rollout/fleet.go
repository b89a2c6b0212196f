// Package rollout holds every rule of rollouts and changes as a function of an account's state and the time. It has no I/O,
// clock, randomness or locks of its own.
//
// A Fleet has three kinds of method:
//
//   - Put and Remove load what is stored, in any order. They also carry the caller's own edits of
//     environments, rings, releases and the policy, such as a pause or a yank. They mark nothing to store.
//   - Mutators (Start, Offer, Record, Advance and the like) apply a rule and note what they changed, for Drain.
//     One that returns an error has changed nothing.
//   - Readers (Assign, Status, Why, Due and the like) change nothing, and may run side by side.
//
// A method that takes a machine's UUID does nothing for a machine that the Fleet does not have.
//
// Call Advance after each batch of edits and mutators, in the same transaction, and whenever Due says so.
package rollout

import (
	"cmp"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// Inputs is what a Fleet needs from outside.
type Inputs struct {
	// Render says what a machine would get with a release through a view, or why it can get nothing.
	// Readers call it concurrently. It must change nothing in the Fleet, and its answer may change only together
	// with a call of ValuesChanged, AllValuesChanged, Place or PutMachine.
	Render func(m *Machine, releaseUUID string, view revision.View) (Rendering, error)
	// NewUUID names a new rollout or change.
	NewUUID func() string
	// Yield, unless nil, is asked now and then by a long Advance whether to stop and leave the rest Due.
	Yield func() bool
	// UpSince is when the service began to listen. Nothing before it counts as a machine's silence.
	UpSince time.Time
}

// Rendering sums up a machine's work.
type Rendering struct {
	// Hash covers all of its values, and Manifest only what bears on the machine.
	Hash, Manifest string
}

// Fleet is the state of one account.
type Fleet struct {
	inputs       Inputs
	policy       Policy
	reapplies    Reapplies
	environments map[string]*environment   // by slug
	rings        map[string]*protocol.Ring // by slug
	releases     map[string]*protocol.Release
	rollouts     map[string]*Rollout
	machines     map[string]*node

	// Indexes, which are always current.
	order     []*environment // promotion order
	byRelease map[string]*Rollout
	latest    *Rollout              // the last one started
	cleared   map[string][]clearing // by environment UUID, oldest first
	cells     map[placement]*cell
	staged    changeIndex

	books   books
	changes changeLog
}

// environment is a protocol.Environment with its windows parsed.
type environment struct {
	protocol.Environment
	schedule schedule
	// The last Advance found that open holds from checked until edge.
	open          bool
	checked, edge time.Time
	// atRest is the passage of a release that has no rollout here, as when a machine catches up.
	atRest passage
}

// clearing is a rollout that passed an environment, and the Sequence under which it did.
type clearing struct {
	rollout  *Rollout
	sequence int64
}

// New returns an empty Fleet.
func New(inputs Inputs) *Fleet {
	return &Fleet{
		inputs:       inputs,
		environments: map[string]*environment{},
		rings:        map[string]*protocol.Ring{},
		releases:     map[string]*protocol.Release{},
		rollouts:     map[string]*Rollout{},
		machines:     map[string]*node{},
		byRelease:    map[string]*Rollout{},
		cleared:      map[string][]clearing{},
		cells:        map[placement]*cell{},
		staged:       changeIndex{all: map[int64]*change{}},
		books:        books{timers: newTimers()},
	}
}

// PutPolicy sets the account's policy.
func (f *Fleet) PutPolicy(policy Policy) {
	if policy != f.policy {
		f.policy = policy
		f.books.rescan = true
	}
}

// PutReapplies loads the account's reapply counts.
func (f *Fleet) PutReapplies(reapplies Reapplies) {
	f.reapplies = reapplies
	f.touchAll()
}

// PutEnvironment adds or replaces the environment with that slug.
func (f *Fleet) PutEnvironment(env protocol.Environment) {
	// Windows that do not parse never open, which is the safe way to be wrong.
	schedule, _ := parseSchedule(env.MaintenanceWindows)
	e := &environment{Environment: env, schedule: schedule}
	e.atRest = passage{fleet: f, env: e}
	f.environments[env.Slug] = e
	f.orderEnvironments()
}

// RemoveEnvironment forgets an environment. Machines that still name it count as having none.
func (f *Fleet) RemoveEnvironment(uuid string) {
	if env := f.environmentByUUID(uuid); env != nil {
		delete(f.environments, env.Slug)
		f.orderEnvironments()
	}
}

func (f *Fleet) orderEnvironments() {
	f.order = f.order[:0]
	for _, env := range f.environments {
		f.order = append(f.order, env)
	}
	slices.SortFunc(f.order, func(a, b *environment) int {
		return cmp.Or(cmp.Compare(a.PromotionOrder, b.PromotionOrder), cmp.Compare(a.Slug, b.Slug))
	})
	f.touchAll()
}

func (f *Fleet) environmentByUUID(uuid string) *environment {
	for _, env := range f.order {
		if env.UUID == uuid {
			return env
		}
	}
	return nil
}

// slugOf is empty if there is no environment with that UUID.
func (f *Fleet) slugOf(uuid string) string {
	if env := f.environmentByUUID(uuid); env != nil {
		return env.Slug
	}
	return ""
}

// PutRing adds or replaces the ring with that slug.
func (f *Fleet) PutRing(ring protocol.Ring) {
	f.rings[ring.Slug] = &ring
	f.touchAll()
}

// RemoveRing forgets a ring. Machines that still name it count as having none.
func (f *Fleet) RemoveRing(uuid string) {
	for slug, ring := range f.rings {
		if ring.UUID == uuid {
			delete(f.rings, slug)
			f.touchAll()
		}
	}
}

// PutRelease adds or replaces a release. A yanked one is served no more, and Advance halts its rollout.
func (f *Fleet) PutRelease(release protocol.Release) {
	f.releases[release.UUID] = &release
	f.books.rescan = true
	if f.byRelease[release.UUID] != nil {
		f.touchAll()
	}
}

// RemoveRelease forgets a release, which is then served no more.
func (f *Fleet) RemoveRelease(uuid string) {
	delete(f.releases, uuid)
	f.touchAll()
}

// servable reports whether machines may pull a release.
func (f *Fleet) servable(releaseUUID string) bool {
	release := f.releases[releaseUUID]
	return release != nil && !release.Yanked
}

// version names a release in a sentence.
func (f *Fleet) version(releaseUUID string) string {
	if release := f.releases[releaseUUID]; release != nil {
		return release.Version
	}
	return releaseUUID
}

// PutRollout adds or replaces a rollout, and keeps the pointer. Rollouts are never removed: they record
// which releases each environment may be served.
func (f *Fleet) PutRollout(r *Rollout) {
	if old := f.rollouts[r.UUID]; old != nil {
		for env := range old.Stages {
			f.cleared[env] = slices.DeleteFunc(f.cleared[env], func(c clearing) bool { return c.rollout == old })
		}
	}
	f.rollouts[r.UUID], f.byRelease[r.ReleaseUUID] = r, r
	if f.latest == nil || r.Sequence >= f.latest.Sequence {
		f.latest = r
	}
	for env, stage := range r.Stages {
		if stage.Cleared > 0 {
			at, _ := slices.BinarySearchFunc(f.cleared[env], stage.Cleared, func(c clearing, sequence int64) int {
				return cmp.Compare(c.sequence, sequence)
			})
			f.cleared[env] = slices.Insert(f.cleared[env], at, clearing{r, stage.Cleared})
		}
	}
	f.touchAll()
}

// running is the account's running rollout, or nil.
func (f *Fleet) running() *Rollout {
	if f.latest != nil && f.latest.Status == protocol.RolloutRunning {
		return f.latest
	}
	return nil
}

// PutMachine adds or replaces a stored machine, and keeps the pointer. A new machine comes in through Join.
func (f *Fleet) PutMachine(m *Machine) {
	f.RemoveMachine(m.UUID)
	n := &node{Machine: m}
	f.machines[m.UUID] = n
	f.enterCell(n)
	f.touch(n)
}

// RemoveMachine forgets a machine, which frees its slot.
func (f *Fleet) RemoveMachine(uuid string) {
	if n := f.machines[uuid]; n != nil {
		f.touch(n)
		f.leaveCell(n)
		delete(f.machines, uuid)
	}
}

// ValuesChanged says that Render may now answer differently for one machine.
func (f *Fleet) ValuesChanged(machineUUID string) {
	if n := f.machines[machineUUID]; n != nil {
		f.touch(n)
	}
}

// AllValuesChanged says that Render may now answer differently for any machine. Advance wakes those for
// which that means other work.
func (f *Fleet) AllValuesChanged() { f.books.rescan = true }
