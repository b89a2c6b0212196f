package rollout

import (
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/values"
)

// UndoChange puts back what a change replaced, on every machine at once. stored returns a document as it is now,
// and restore stores another in its place, or refuses having changed nothing.
func (f *Fleet) UndoChange(number int64, stored func(revision.Scope) revision.Document, restore func(revision.Scope, revision.Document) error, now time.Time) error {
	c, err := f.changeFor("undo", number, protocol.ChangeRunning, protocol.ChangeHalted, protocol.ChangeCompleted)
	if err != nil {
		return err
	}
	current := stored(c.Scope)
	switch {
	case c.unfinished():
	case c.isSecret() && !c.Kept:
		return refuse(ErrConflict, "cannot undo change %d: every machine has it, so what it replaced is gone; set the earlier value again, or delete this one", number)
	case len(f.unfinishedAt(c.Scope, c.Keys)) > 0 || len(revision.Diff(c.After, current.Only(c.Keys))) > 0:
		return refuse(ErrConflict, "cannot undo change %d: its keys have been edited since, or an unfinished change has them; undo that first", number)
	}
	if hidden := f.hiddenBy(c); hidden != nil {
		return refuse(ErrConflict, "cannot undo change %d: that would give machines what change %d has set since, which they have not tried; "+
			"set the earlier values with an edit, which goes in waves", number, hidden.Number)
	}
	if err := restore(c.Scope, current.Graft(c.Before, c.Keys)); err != nil {
		return err
	}
	for _, later := range f.staged.live {
		// It may have found maps in place that only this change had made.
		if later.staged() && later.Scope == c.Scope && later.Number > c.Number {
			later.Before = later.Before.Graft(c.Before, c.Keys).Only(later.Keys)
			f.noteChange(later)
		}
	}
	f.finishChange(c, protocol.ChangeUndone, "", now)
	f.endChange(c)
	return nil
}

// layerOrder is that in which the values of layers override each other.
var layerOrder = []revision.Kind{revision.Account, revision.Environment, revision.Ring, revision.Role}

// hiddenBy returns a later change that a change may have kept from its machines, by overriding its keys or
// by dropping a reference to it. An undo would give that to all of them at once.
func (f *Fleet) hiddenBy(c *change) *Change {
	rank := slices.Index(layerOrder, c.Scope.Kind)
	if rank < 0 || !slices.ContainsFunc(f.order, func(env *environment) bool { return c.givenIn(env) > 0 }) {
		return nil
	}
	added := c.Keys.MissingFrom(c.Before)
	references, _ := values.References(c.Before.Values()) // they were checked when they were stored
	for _, later := range f.ChangeList() {
		if later.Number <= c.Number || later.Status == protocol.ChangeUndone || later.Scope == c.Scope {
			continue
		}
		below := slices.Index(layerOrder, later.Scope.Kind)
		overridden := below >= 0 && (below < rank || c.Scope.Kind == revision.Role) && later.Keys.Overlaps(added)
		if overridden || slices.ContainsFunc(references, func(ref values.Reference) bool {
			return later.Scope == revision.Scope{Kind: referenceKinds[ref.Kind], Name: ref.Name}
		}) {
			return later
		}
	}
	return nil
}

var referenceKinds = map[values.Kind]revision.Kind{values.Secret: revision.Secret, values.Variable: revision.Variable}
