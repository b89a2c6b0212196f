package rollout

import (
	"cmp"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// An edit is stored at once. Its Change remembers what the edit replaced, and a machine that it has not reached
// is given the stored documents with those earlier values laid over them. So a change that completes leaves
// nothing behind, and a database without changes gives every machine what is stored.
//
// Revision numbers order all that changes do in an account, and each offer notes the latest.

// Change is an edit's way through the environments. Its field names are a storage format, as are those below.
type Change struct {
	Number    int64                `json:"number"`
	UUID      string               `json:"uuid"`
	Status    protocol.ChangeState `json:"status"`
	Reason    string               `json:"reason,omitempty"`
	Actor     string               `json:"actor"`
	Immediate bool                 `json:"immediate,omitempty"`
	// Layer names the scope in a sentence.
	Layer string `json:"layer"`
	// Patch reaches back past the changes that this one supersedes, whose values were never proven.
	revision.Patch
	// Size is that of the patch as JSON.
	Size int `json:"size"`
	// Supersedes lists, oldest first, the superseded changes that machines keep until this one reaches them.
	Supersedes []int64 `json:"supersedes,omitempty"`

	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// AfterRollout is the Sequence of the last rollout that started before it.
	AfterRollout int64 `json:"after_rollout,omitempty"`
	// MadeIn is its first revision, and EndedIn the one from which it withholds nothing from any machine.
	MadeIn  int64 `json:"made_in"`
	EndedIn int64 `json:"ended_in,omitempty"`
	// Kept means that it has ended, and that a machine may still have work from before then. It is set only where
	// that matters: for a secret, an immediate change and an undone one.
	Kept bool `json:"kept,omitempty"`

	// Cursor is the UUID of the environment that it is in, or waits to enter. Stages is keyed likewise.
	Cursor string                 `json:"cursor,omitempty"`
	Stages map[string]ChangeStage `json:"stages,omitempty"`
	// Failures are for the caller to fill in.
	Failures []protocol.FailureGroup `json:"failures,omitempty"`
	// Outcome is how its machines stood when it finished.
	Outcome []protocol.EnvironmentProgress `json:"outcome,omitempty"`
}

// ChangeStage is what a change has achieved in one environment.
type ChangeStage struct {
	Approved bool `json:"approved,omitempty"`
	Entered  bool `json:"entered,omitempty"`
	// Reached is how many buckets each ring's waves have taken.
	Reached      map[string]int `json:"reached,omitempty"`
	SoakingSince time.Time      `json:"soaking_since,omitzero"`
	// Exit says how it left, in the revision LeftIn.
	Exit   Exit  `json:"exit,omitempty"`
	LeftIn int64 `json:"left_in,omitempty"`
}

// Exit is how a change has left an environment.
type Exit string

// The exits.
const (
	// ExitPassed and ExitSkipped give the change to the whole environment, where it has applied or alters nothing.
	ExitPassed  Exit = "passed"
	ExitSkipped Exit = "skipped"
	// ExitVacant is for an environment with no machine in the change's scope. Its newcomers keep the earlier values.
	ExitVacant Exit = "vacant"
)

// Part is what a machine has had to do with a change that is not over.
type Part struct {
	Change int64     `json:"change"`
	State  PartState `json:"state,omitempty"`
	// First means that it failed before the change was retried, and has not tried again since.
	First bool `json:"first,omitempty"`
	// PickedAt is set for PartPicked.
	PickedAt time.Time `json:"picked_at,omitzero"`
}

// PartState is how far a Part has got.
type PartState string

// The states of a Part.
const (
	PartPicked  PartState = "picked"
	PartApplied PartState = "applied"
	PartFailed  PartState = "failed"
	// PartExcused is the failure of a machine that was failing already, or was taking a new release.
	PartExcused PartState = "excused"
)

// part is the zero Part if the machine has none in the change.
func (m *Machine) part(change int64) Part {
	for _, part := range m.Parts {
		if part.Change == change {
			return part
		}
	}
	return Part{}
}

// setPart replaces a machine's part, or removes it if there is nothing to it. It also drops those that are of no more use.
func (f *Fleet) setPart(n *node, part Part) {
	n.Parts = slices.DeleteFunc(slices.Clone(n.Parts), func(p Part) bool {
		c := f.staged.all[p.Change]
		return p.Change == part.Change || c == nil || c.EndedIn != 0
	})
	if part.State != "" || part.First {
		n.Parts = append(n.Parts, part)
	}
	f.saveMachine(n)
}

func (c *Change) unfinished() bool {
	return c.Status == protocol.ChangeRunning || c.Status == protocol.ChangeHalted
}

// staged reports whether the change may be withheld from some machine.
func (c *Change) staged() bool { return c.unfinished() && !c.Immediate }

func (c *Change) isSecret() bool { return c.Scope.Kind == revision.Secret }

// givenIn is the revision from which every machine of an environment is given the change, or 0.
func (c *Change) givenIn(env *environment) int64 {
	if c.Immediate {
		return c.MadeIn
	}
	if stage := c.Stages[env.UUID]; stage.Exit != ExitVacant {
		return stage.LeftIn
	}
	return 0
}

// activeIn reports whether the change's waves are going through an environment.
func (c *Change) activeIn(env *environment) bool {
	stage := c.Stages[env.UUID]
	return c.Status == protocol.ChangeRunning && c.Cursor == env.UUID && stage.Entered && stage.Exit == ""
}

// covers reports whether the change's scope can bear on the machines of a cell.
func (c *Change) covers(at placement) bool {
	switch c.Scope.Kind {
	case revision.Environment:
		return c.Scope.Name == at.environment
	case revision.Ring:
		return c.Scope.Name == at.ring
	default:
		return true
	}
}

// continues reports whether a change is this one, or one that it supersedes.
func (c *Change) continues(number int64) bool {
	return number == c.Number || slices.Contains(c.Supersedes, number)
}

func (c *Change) editStage(env *environment, edit func(*ChangeStage)) {
	stage := c.Stages[env.UUID]
	edit(&stage)
	set(&c.Stages, env.UUID, stage)
}

// change is a Change with its place in the books.
type change struct {
	*Change
	// cells counts the machines that it alters, and behind those that keep a Kept change.
	cells  map[placement]*changeTally
	behind int
	// assessed means that Advance has seen those counts whole.
	assessed bool
}

// changeIndex finds an account's changes. It is always current.
type changeIndex struct {
	all map[int64]*change
	// live has the unfinished and the kept, oldest first. shared and own divide them by whether they are one machine's.
	live, shared []*change
	own          map[string][]*change
	// number and revision are the highest so far.
	number, revision int64
	// passedIn is, by environment UUID, the last revision in which a shared change that heeds windows passed it.
	passedIn map[string]int64
}

func (x *changeIndex) file(c *change, live bool) {
	refile := func(list []*change) []*change {
		at, found := slices.BinarySearchFunc(list, c, func(a, b *change) int { return cmp.Compare(a.Number, b.Number) })
		switch {
		case found == live:
			return list
		case live:
			return slices.Insert(slices.Clip(list), at, c)
		default:
			return slices.Concat(list[:at], list[at+1:]) // a copy, since a caller may be going through the list
		}
	}
	x.live = refile(x.live)
	if machine := c.Scope.Name; c.Scope.Kind != revision.Machine {
		x.shared = refile(x.shared)
	} else if set(&x.own, machine, refile(x.own[machine])); len(x.own[machine]) == 0 {
		delete(x.own, machine)
	}
}

// of lists the live changes that may bear on a machine.
func (x *changeIndex) of(m *Machine) []*change {
	if own := x.own[m.UUID]; own != nil {
		return slices.Concat(x.shared, own)
	}
	return x.shared
}

func (x *changeIndex) nextRevision() int64 {
	x.revision++
	return x.revision
}

// PutChange adds or replaces a change, and keeps the pointer.
func (f *Fleet) PutChange(stored *Change) { f.reviewScope(f.indexChange(stored), "") }

func (f *Fleet) indexChange(stored *Change) *change {
	x := &f.staged
	c := x.all[stored.Number]
	if c == nil {
		c = &change{cells: map[placement]*changeTally{}}
		x.all[stored.Number] = c
	}
	c.Change = stored
	x.number, x.revision = max(x.number, c.Number), max(x.revision, c.MadeIn, c.EndedIn)
	for env, stage := range c.Stages {
		x.revision = max(x.revision, stage.LeftIn)
		if stage.Exit == ExitPassed && !c.isSecret() && c.Scope.Kind != revision.Machine {
			set(&x.passedIn, env, max(x.passedIn[env], stage.LeftIn))
		}
	}
	x.file(c, c.unfinished() || c.Kept)
	return c
}

// RemoveChange forgets a change that has ended.
func (f *Fleet) RemoveChange(number int64) {
	if c := f.staged.all[number]; c != nil {
		f.staged.file(c, false)
		delete(f.staged.all, number)
	}
}

// reviewScope has the machines that a change may bear on looked at again, in one environment or in all.
func (f *Fleet) reviewScope(c *change, environment string) {
	f.books.steer = true
	switch {
	case c.Scope.Kind == revision.Machine:
		f.ValuesChanged(c.Scope.Name)
	case environment == "":
		f.books.rescan = true
	default:
		for _, cell := range f.cellsOf(c, environment) {
			for _, n := range cell.members {
				f.books.markStale(n)
			}
		}
	}
}

// cellsOf lists an environment's cells that have a ring and lie in a change's scope.
func (f *Fleet) cellsOf(c *change, environment string) []*cell {
	return slices.DeleteFunc(f.sortedCells(), func(cell *cell) bool {
		return cell.environment != environment || f.rings[cell.ring] == nil || !c.covers(cell.placement)
	})
}

// membersOf lists the machines in a change's scope.
func (f *Fleet) membersOf(c *change) (members []*node) {
	if c.Scope.Kind == revision.Machine {
		if n := f.machines[c.Scope.Name]; n != nil {
			members = append(members, n)
		}
		return members
	}
	for _, cell := range f.sortedCells() {
		if c.covers(cell.placement) {
			members = append(members, cell.members...)
		}
	}
	return members
}
