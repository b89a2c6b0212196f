package control

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// Editing says how one edit is to be made, and takes note of what it started.
type Editing struct {
	// Immediate skips waves and gates.
	Immediate bool
	// Preview stores nothing, and has the machines that the edit would alter plan it.
	Preview, AllowExecution bool

	// Change is the number of the change that the edit started, or 0. PreviewUUID is likewise.
	Change      int64
	PreviewUUID string

	// previewed is the edit that Preview has kept from being stored.
	previewed *previewedEdit
}

// With returns a session for one edit.
func (s *Session) With(editing *Editing) *Session {
	with := *s
	with.editing = editing
	return &with
}

// editing is writing for a use case that calls stage.
func editing[T any](ctx context.Context, s *Session, apply func(*txn) (T, error)) (T, error) {
	result, err := writing(ctx, s, apply)
	if err == nil && s.editing != nil && s.editing.previewed != nil {
		err = s.previewEdit(ctx)
	}
	return result, err
}

// stage starts the change from one row to another, either of which may be nil, and calls store. It must be the last
// thing that can refuse. named is as in a rollout.Edit.
func stage[R any](c *txn, s *Session, old, row *R, named revision.Keys, store func() error) error {
	options := s.editing
	if options == nil {
		options = &Editing{}
	}
	edit := rollout.Edit{Immediate: options.Immediate, Named: named, Actor: c.actor}
	if old != nil {
		edit.Scope, edit.Before = documentOf(old)
	}
	if row != nil {
		edit.Scope, edit.After = documentOf(row)
	}
	if edit.Layer = edit.Scope.String(); edit.Scope.Kind == revision.Machine {
		edit.Layer = "machine " + c.hostname(edit.Scope.Name)
	}
	// No machine has a layer that is new, unless it still has one of that name from before a deletion.
	if named == nil && old == nil && !c.rules.Unfinished(edit.Scope) {
		edit.After = nil
	}
	if options.Preview {
		options.previewed = newPreviewedEdit(edit.Layer, c.rules.PatchOf(edit))
		return nil
	}
	var err error
	if options.Change, err = c.rules.Propose(edit, c.now); err != nil {
		return ruled(err)
	}
	if options.Change != 0 {
		c.changesChanged()
	}
	return store()
}

// ChangeQuery selects changes. Search looks in their layers, keys and actors.
type ChangeQuery struct {
	Query
	Status protocol.ChangeState
}

// Changes lists changes, newest first.
func (s *Session) Changes(ctx context.Context, query ChangeQuery) (List[protocol.Change], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Change], error) {
		changes := slices.DeleteFunc(s.rules.ChangeList(), func(c *rollout.Change) bool {
			return !unsetOr(query.Status, c.Status) || query.Search != "" && !query.matches(append(c.KeyNames(), c.Layer, c.Actor)...)
		})
		return page(changes, query.Query, func(c *rollout.Change) protocol.Change {
			shown, _ := s.rules.Change(c.Number, s.plane.now()) // it is in the list
			return shown
		}), nil
	})
}

// changeNumber takes a number, a UUID or protocol.LatestChange.
func (s *model) changeNumber(key string) (int64, error) {
	if latest := s.rules.LatestChange(); key == protocol.LatestChange && latest == 0 {
		return 0, refuse(http.StatusNotFound, "nothing has been changed yet")
	} else if key == protocol.LatestChange {
		return latest, nil
	}
	return get(s.changes, key, func(c *rollout.Change) int64 { return c.Number })
}

func identifyChange(c *rollout.Change) (id, name string) {
	return c.UUID, strconv.FormatInt(c.Number, 10)
}

// Change returns one change.
func (s *Session) Change(ctx context.Context, key string) (protocol.Change, error) {
	return reading(ctx, s, func(s *model) (protocol.Change, error) {
		number, err := s.changeNumber(key)
		if err != nil {
			return protocol.Change{}, err
		}
		shown, err := s.rules.Change(number, s.plane.now())
		return shown, ruled(err)
	})
}

// UndoChange puts back the values that a change replaced, with no waves and no gates.
func (s *Session) UndoChange(ctx context.Context, key string) (protocol.Change, error) {
	return s.steerChange(ctx, key, func(c *txn, number int64) error {
		var failure error
		err := c.rules.UndoChange(number, c.storedDocument, func(scope revision.Scope, document revision.Document) error {
			failure = c.restore(scope, document)
			return failure
		}, c.now)
		switch {
		case failure == nil:
			return ruled(err)
		case isRefusal(failure):
			return conflict("cannot undo change %d: %v", number, failure)
		default:
			return fmt.Errorf("cannot undo change %d: %w", number, failure)
		}
	})
}

// RetryChange starts a halted change again.
func (s *Session) RetryChange(ctx context.Context, key string) (protocol.Change, error) {
	return s.steerChange(ctx, key, func(c *txn, number int64) error { return ruled(c.rules.RetryChange(number)) })
}

// ApproveChange lets a change into the environment at which it waits.
func (s *Session) ApproveChange(ctx context.Context, key string, approval protocol.Approval) (protocol.Change, error) {
	return s.steerChange(ctx, key, func(c *txn, number int64) error {
		return ruled(c.rules.ApproveChange(number, approval.EnvironmentSlug))
	})
}

// steerChange returns the change once the rules have drawn the consequences of verb.
func (s *Session) steerChange(ctx context.Context, key string, verb func(c *txn, number int64) error) (protocol.Change, error) {
	number, err := writing(ctx, s, func(c *txn) (int64, error) {
		number, err := c.changeNumber(key)
		if err != nil {
			return 0, err
		}
		defer c.changesChanged()
		return number, verb(c, number)
	})
	if err != nil {
		return protocol.Change{}, err
	}
	return s.Change(ctx, strconv.FormatInt(number, 10))
}

// collectChanges takes over what the rules have done to changes.
func (c *txn) collectChanges(drained rollout.Changes) {
	for _, change := range drained.Staged {
		c.changes.Adopt(c, change)
		if change.Scope.Kind == revision.Secret && change.EndedIn != 0 {
			c.secretsChanged()
		}
	}
	for _, change := range drained.Dropped {
		c.changes.Remove(c, change)
	}
}

// blame adds the causes of a machine's failed result to a change.
func (c *txn) blame(change *rollout.Change, m *machine, pass protocol.Pass) {
	groups := slices.Clone(change.Failures)
	for _, cause := range failuresOf(pass) {
		i := slices.IndexFunc(groups, func(g protocol.FailureGroup) bool { return g.Ref == cause.Ref && g.Reason == cause.Reason })
		if i < 0 && len(groups) == keptFailures {
			continue
		} else if i < 0 {
			i, groups = len(groups), append(groups, protocol.FailureGroup{Ref: cause.Ref, Reason: cause.Reason})
		}
		group := &groups[i]
		group.Machines++
		group.Hostnames, group.NotUndone = addHostname(slices.Clone(group.Hostnames), m.Hostname), addRemnants(group.NotUndone, pass.NotUndone)
	}
	change.Failures = groups
	c.changes.Save(c, change)
}
