package control

import (
	"cmp"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/state"
	"kedge/internal/values"
)

// documentOf returns what a row gives machines, or a nil document if it is of a kind that gives them nothing.
func documentOf(row any) (revision.Scope, revision.Document) {
	switch r := row.(type) {
	case *settings:
		return revision.Scope{Kind: revision.Account}, revision.OfAccount(r.ConfigValues, r.ConfigListMerge)
	case *protocol.Environment:
		return revision.Scope{Kind: revision.Environment, Name: r.Slug}, revision.OfLayer(r.ConfigValues)
	case *protocol.Ring:
		return revision.Scope{Kind: revision.Ring, Name: r.Slug}, revision.OfLayer(r.ConfigValues)
	case *protocol.Role:
		return revision.Scope{Kind: revision.Role, Name: r.Name}, revision.OfRole(r.ConfigValues, r.MergePriority)
	case *protocol.Variable:
		return revision.Scope{Kind: revision.Variable, Name: r.Name}, revision.OfVariable(r.Value)
	case *secret:
		return revision.Scope{Kind: revision.Secret, Name: r.Name}, revision.OfSecret(r.versions())
	case *machine:
		return revision.Scope{Kind: revision.Machine, Name: r.UUID}, revision.OfMachine(r.MachineProfile)
	default:
		return revision.Scope{}, nil
	}
}

// storedRevision has every document but the machines'.
func (s *model) storedRevision() *revision.Revision {
	documents := map[revision.Scope]revision.Document{}
	addDocuments(documents, s.settings.Table)
	addDocuments(documents, s.environments)
	addDocuments(documents, s.rings)
	addDocuments(documents, s.roles)
	addDocuments(documents, s.variables)
	addDocuments(documents, s.secrets)
	return revision.New(documents)
}

func addDocuments[R any](documents map[revision.Scope]revision.Document, t *state.Table[R]) {
	for _, row := range t.Rows {
		scope, document := documentOf(row)
		documents[scope] = document
	}
}

// storedDocument returns nil for an object that does not exist.
func (s *model) storedDocument(scope revision.Scope) revision.Document {
	if m := s.machines.Rows[scope.Name]; scope.Kind == revision.Machine && m != nil {
		return revision.OfMachine(m.MachineProfile)
	}
	return s.renderers().stored.Get(scope.Kind, scope.Name)
}

// restore stores a document in place of the current one, and starts no change.
func (c *txn) restore(scope revision.Scope, document revision.Document) error {
	layer := document.Values()
	if err := values.Check(layer); err != nil {
		return conflict("%v", err)
	}
	switch scope.Kind {
	case revision.Account:
		row := *c.settings.Get()
		row.ConfigValues, row.ConfigListMerge = layer, string(document.ListMerge())
		return c.putSettings(&row)
	case revision.Environment:
		return restoreLayer(c, c.environments, scope, func(env *protocol.Environment) { env.ConfigValues = layer })
	case revision.Ring:
		return restoreLayer(c, c.rings, scope, func(ring *protocol.Ring) { ring.ConfigValues = layer })
	case revision.Role:
		return restoreLayer(c, c.roles, scope, func(role *protocol.Role) { role.ConfigValues, role.MergePriority = layer, document.Priority() })
	case revision.Variable:
		return c.restoreVariable(scope.Name, document)
	case revision.Secret:
		return c.restoreSecret(scope.Name, document.Versions())
	default:
		m := c.machines.Rows[scope.Name]
		if m == nil {
			return conflict("the machine has been deleted")
		}
		profile := document.Profile()
		if err := cmp.Or(checkLabels(profile.Labels), c.checkPlacement(m.Environment, m.Ring, profile.RoleNames)); err != nil {
			return conflict("%v", err)
		}
		return c.putProfile(m, m.Environment, m.Ring, profile)
	}
}

func restoreLayer[R any](c *txn, t *state.Table[R], scope revision.Scope, edit func(*R)) error {
	old := t.Names[scope.Name]
	if old == nil {
		return conflict("the %s has been deleted", scope)
	}
	row := *old
	edit(&row)
	return replace(c, t, old, &row, copyOf[R])
}

func (c *txn) restoreVariable(name string, document revision.Document) error {
	old := c.variables.Names[name]
	value, set := document.Value()
	if !set {
		return replace(c, c.variables, old, nil, copyOf[protocol.Variable])
	}
	row := protocol.Variable{UUID: uuid.NewString(), Name: name, CreatedAt: c.now}
	assign(&row, old)
	row.Value = value
	return replace(c, c.variables, old, &row, copyOf[protocol.Variable])
}

// replace puts a row in the place of another, and logs that. Either may be nil.
func replace[R, V any](c *txn, t *state.Table[R], old, row *R, view func(*R) V) error {
	if old == nil && row == nil {
		return nil
	}
	id, _ := t.Identify(cmp.Or(row, old))
	label := t.Label(cmp.Or(row, old))
	switch {
	case old == nil:
		t.Put(c, row)
		return c.logEdit(t.Kind, "created", id, label, nil, view(row))
	case row == nil:
		t.Remove(c, old)
		return c.logEdit(t.Kind, "deleted", id, label, view(old), nil)
	default:
		t.Put(c, row)
		return c.logEdit(t.Kind, "changed", id, label, view(old), view(row))
	}
}
