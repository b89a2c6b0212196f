package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// Every machine is rendered once more for each unfinished change that is not a single machine's.
const maxUnfinishedChanges = 100

// The changes that have ended are kept, for their history and their undo, up to this number and size.
const (
	keptChanges     = 500
	keptChangeBytes = 16 << 20
)

// Edit is a change to one stored document. Nil stands for an object that does not exist.
type Edit struct {
	Scope         revision.Scope
	Before, After revision.Document
	// Immediate skips waves and gates. It covers the keys in Named too, although the edit may leave them as they are.
	Immediate bool
	Named     revision.Keys
	// Layer and Actor are as in a Change.
	Layer, Actor string
}

// PatchOf returns the patch of the change that an edit would start. It has no keys if there would be none.
func (f *Fleet) PatchOf(edit Edit) revision.Patch {
	keys, proven := revision.Diff(edit.Before, edit.After), edit.Before
	if edit.Immediate {
		keys = keys.Union(edit.Named)
	}
	for _, old := range f.unfinishedAt(edit.Scope, keys) {
		if old.staged() {
			proven = proven.Graft(old.Before, old.Keys)
		}
		// Left behind, the other keys of a superseded change would never reach the machines.
		if old.staged() && !edit.Immediate {
			keys = keys.Union(old.Keys)
		}
	}
	return revision.NewPatch(edit.Scope, keys, proven, edit.After)
}

// Propose starts the change for an edit, which the caller must then store. It returns the change's number, or 0
// if the edit has no keys.
func (f *Fleet) Propose(edit Edit, now time.Time) (int64, error) {
	patch := f.PatchOf(edit)
	if len(patch.Keys) == 0 {
		return 0, nil
	}
	earlier := f.unfinishedAt(edit.Scope, patch.Keys)
	if err := f.checkRoom(edit, earlier); err != nil {
		return 0, err
	}
	next := &Change{
		Number: f.staged.number + 1, UUID: f.inputs.NewUUID(), Status: protocol.ChangeRunning, Actor: edit.Actor, Layer: edit.Layer,
		Immediate: edit.Immediate, Patch: patch, CreatedAt: now, MadeIn: f.staged.nextRevision(),
	}
	if f.latest != nil {
		next.AfterRollout = f.latest.Sequence
	}
	encoded, _ := json.Marshal(next.Patch) // documents have JSON's types
	next.Size = len(encoded)
	c := f.indexChange(next)
	f.saveChange(c, "")
	if c.Immediate {
		f.announceChange(c, EventChangeStarted, "", "started, and skips waves and gates")
		for _, n := range f.membersOf(c) {
			f.overrule(n, now)
		}
	} else {
		f.announceChange(c, EventChangeStarted, "", "started")
	}
	for _, old := range earlier {
		f.supersede(old, c, now)
	}
	f.trimPredecessors(c)
	return c.Number, nil
}

// unfinishedAt lists the unfinished changes that touch any of these keys.
func (f *Fleet) unfinishedAt(scope revision.Scope, keys revision.Keys) []*change {
	return slices.DeleteFunc(slices.Clone(f.staged.live), func(c *change) bool {
		return !c.unfinished() || c.Scope != scope || !c.Keys.Overlaps(keys)
	})
}

// Unfinished reports whether a document has a change that is running or halted.
func (f *Fleet) Unfinished(scope revision.Scope) bool {
	return slices.ContainsFunc(f.staged.live, func(c *change) bool { return c.unfinished() && c.Scope == scope })
}

func (f *Fleet) checkRoom(edit Edit, superseded []*change) error {
	unfinished := slices.DeleteFunc(slices.Clone(f.staged.shared), func(c *change) bool { return !c.staged() })
	if len(unfinished) < maxUnfinishedChanges || len(superseded) > 0 || edit.Immediate || edit.Scope.Kind == revision.Machine {
		return nil
	}
	return refuse(ErrConflict, "%d changes are running or halted, which is the limit: approve, retry or undo some, such as change %d",
		len(unfinished), unfinished[0].Number)
}

func (f *Fleet) supersede(old, next *change, now time.Time) {
	switch {
	case old.Immediate:
	case !next.Immediate:
		next.Supersedes = slices.Sorted(slices.Values(slices.Concat(next.Supersedes, old.Supersedes, []int64{old.Number})))
		f.finishChange(old, protocol.ChangeSuperseded, fmt.Sprintf("change %d took its place", next.Number), now)
		old.Supersedes = nil
		return
	default:
		// An immediate change takes only its own keys, and the rest go on in waves.
		rest := old.Under(next.Patch)
		if len(rest.Keys) == 0 {
			break
		}
		for _, number := range old.Supersedes {
			older := f.staged.all[number]
			older.Patch = older.Under(next.Patch)
			f.noteChange(older)
		}
		old.Patch = rest
		f.noteChange(old)
		return
	}
	f.finishChange(old, protocol.ChangeSuperseded, fmt.Sprintf("change %d took its place", next.Number), now)
	f.endChange(old)
}

// trimPredecessors ends the superseded changes that no machine can have, or only under a later one.
func (f *Fleet) trimPredecessors(c *change) {
	var kept []int64
	for i, number := range c.Supersedes {
		old := f.staged.all[number]
		shows := func(env *environment) bool {
			hides := func(number int64) bool {
				later := f.staged.all[number]
				return later.givenIn(env) > 0 && later.Keys.Overlaps(old.Keys)
			}
			return (old.Stages[env.UUID].Entered || old.givenIn(env) > 0) && !slices.ContainsFunc(c.Supersedes[i+1:], hides)
		}
		if slices.ContainsFunc(f.order, shows) {
			kept = append(kept, number)
		} else {
			f.endChange(old)
		}
	}
	c.Supersedes = kept
}

// finishChange takes a change out of the running and the halted. A completed one may yet be undone.
func (f *Fleet) finishChange(c *change, status protocol.ChangeState, reason string, now time.Time) {
	if c.unfinished() {
		c.Outcome = f.progressOf(c)
	}
	environment, text := f.slugOf(c.Cursor), "was "+string(status)
	if status == protocol.ChangeCompleted {
		environment, text, c.Cursor = "", "is complete", ""
		if len(c.Outcome) == 0 {
			text = "is complete, and altered no machine"
		}
	}
	c.Status, c.Reason, c.FinishedAt = status, reason, now
	f.saveChange(c, "")
	f.announceChange(c, EventKind("change."+status), environment, because(text, reason))
}

// endChange follows the last effect of a finished change, and of those that it superseded, on what machines are given.
func (f *Fleet) endChange(c *change) {
	for _, number := range c.Supersedes {
		f.endChange(f.staged.all[number])
	}
	c.Supersedes, c.EndedIn = nil, f.staged.nextRevision()
	c.Kept = c.isSecret() || c.Immediate || c.Status == protocol.ChangeUndone
	f.saveChange(c, "")
	f.books.prune = true
}

// forget follows the last machine's leaving the work from before a change ended.
func (f *Fleet) forget(c *change) {
	if c.Kept = false; c.isSecret() {
		c.Before, c.After = nil, nil
	}
	f.noteChange(c)
	f.books.prune = true
}

// pruneChanges drops the oldest of the changes that have ended. The kept have a budget of their own.
func (f *Fleet) pruneChanges() {
	f.books.prune = false
	ended := slices.DeleteFunc(slices.Collect(maps.Values(f.staged.all)), func(c *change) bool { return c.EndedIn == 0 })
	slices.SortFunc(ended, func(a, b *change) int { return cmp.Compare(b.EndedIn, a.EndedIn) })
	count, size := map[bool]int{}, map[bool]int{}
	for _, c := range ended {
		// The last number and the last revision must stay, since the next ones are counted from them.
		if full := count[c.Kept] >= keptChanges || size[c.Kept] > keptChangeBytes; full && c.Number != f.staged.number {
			f.RemoveChange(c.Number)
			delete(f.changes.staged, c.Number)
			f.changes.dropped = append(f.changes.dropped, c.Change)
		}
		count[c.Kept]++
		size[c.Kept] += c.Size
	}
}

func (f *Fleet) haltChange(c *change, environment, reason string) {
	c.Status, c.Reason = protocol.ChangeHalted, reason
	f.saveChange(c, "")
	f.announceChange(c, EventChangeHalted, environment, because("halted", reason))
}

func (f *Fleet) changeFor(verb string, number int64, allowed ...protocol.ChangeState) (*change, error) {
	c := f.staged.all[number]
	if c == nil {
		return nil, refuse(ErrNotFound, "there is no change %d", number)
	}
	if !slices.Contains(allowed, c.Status) {
		return nil, refuse(ErrConflict, "cannot %s change %d: it is %s", verb, number, c.Status)
	}
	return c, nil
}

// RetryChange starts a halted change again where it stopped, with the machines that failed on it. It also
// takes a running one that machines have failed on which were failing already, since nothing else has them try again.
func (f *Fleet) RetryChange(number int64) error {
	c, err := f.changeFor("retry", number, protocol.ChangeHalted, protocol.ChangeRunning)
	if err != nil {
		return err
	}
	if c.Status == protocol.ChangeRunning {
		return f.retryExcused(c)
	}
	for _, n := range f.membersOf(c) {
		f.retryOn(n, c)
	}
	for uuid, stage := range c.Stages {
		stage.Reached, stage.SoakingSince = nil, time.Time{}
		c.Stages[uuid] = stage
	}
	c.Status, c.Reason, c.Failures, c.assessed = protocol.ChangeRunning, "", nil, false
	f.saveChange(c, "")
	f.announceChange(c, EventChangeRetried, f.slugOf(c.Cursor), "started again")
	return nil
}

func (f *Fleet) retryExcused(c *change) error {
	excused := slices.DeleteFunc(f.membersOf(c), func(n *node) bool { return n.part(c.Number).State != PartExcused })
	if len(excused) == 0 {
		return refuse(ErrConflict, "cannot retry change %d: it is running, and no machine has failed on it", c.Number)
	}
	for _, n := range excused {
		f.retryOn(n, c)
	}
	f.announceChange(c, EventChangeRetried, f.slugOf(c.Cursor), "is tried again on "+phrase.Count(len(excused), "machine"))
	return nil
}

func (f *Fleet) retryOn(n *node, c *change) {
	if last := n.lastOffer(); last.tries(c) && last.Failed {
		f.retry(n)
	}
	for i := range n.Offers {
		if offer := &n.Offers[i]; offer.tries(c) && !offer.Succeeded {
			offer.Retried = true
			f.saveMachine(n)
		}
	}
	switch env, state := f.environments[n.Environment], n.part(c.Number).State; {
	case state == PartFailed && env != nil && c.givenIn(env) > 0:
		f.setPart(n, Part{Change: c.Number})
		f.retry(n)
	case state == PartFailed:
		f.setPart(n, Part{Change: c.Number, First: true})
	case state == PartPicked || state == PartExcused:
		f.setPart(n, Part{Change: c.Number, First: n.part(c.Number).First})
	}
}

// ApproveChange lets a change into the environment at which it is waiting.
func (f *Fleet) ApproveChange(number int64, environment string) error {
	c, err := f.changeFor("approve", number, protocol.ChangeRunning)
	if err != nil {
		return err
	}
	p := f.changePassage(c)
	if err := f.checkApproval(p, environment); err != nil {
		return fmt.Errorf("cannot approve change %d: %w", number, err)
	}
	c.editStage(p.env, func(s *ChangeStage) { s.Approved = true })
	f.noteChange(c)
	f.announceChange(c, EventChangeApproved, p.env.Slug, "was approved for "+p.env.Slug)
	return nil
}
