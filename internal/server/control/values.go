package control

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/state"
	"kedge/internal/values"
)

const (
	defaultMergePriority = 100
	maxValueBytes        = 256 << 10
)

func assignValues(field, edit, expected *protocol.Values) error {
	if expected != nil && !maps.EqualFunc(*field, *expected, reflect.DeepEqual) {
		return conflict("expected_config_values: somebody else has changed the values meanwhile")
	}
	if edit == nil {
		return nil
	}
	*field = *edit
	return inField("config_values", values.Check(*edit))
}

// Roles are the layers of values that machines take on by name.
func (s *Session) Roles() Collection[protocol.Role, protocol.RoleChange] {
	return collection[protocol.Role, protocol.Role, protocol.RoleChange]{
		session: s,
		table:   func(s *model) *state.Table[protocol.Role] { return s.roles },
		fresh: func(c *txn, _ protocol.RoleChange) protocol.Role {
			return protocol.Role{UUID: uuid.NewString(), MergePriority: defaultMergePriority, ConfigValues: protocol.Values{}, CreatedAt: c.now}
		},
		apply: func(_ *txn, role *protocol.Role, edit protocol.RoleChange) error {
			assign(&role.MergePriority, edit.MergePriority)
			return cmp.Or(assignName("name", &role.Name, edit.Name, checkSlug), assignValues(&role.ConfigValues, edit.ConfigValues, edit.ExpectedValues))
		},
		view: copyOf[protocol.Role],
		removing: func(c *txn, role *protocol.Role) error {
			return c.unused("role", role.Name, func(m *machine) bool { return slices.Contains(m.RoleNames, role.Name) })
		},
	}
}

// Variables are the texts that values name as {{ vars.NAME }}.
func (s *Session) Variables() Collection[protocol.Variable, protocol.ValueChange] {
	return collection[protocol.Variable, protocol.Variable, protocol.ValueChange]{
		session: s,
		table:   func(s *model) *state.Table[protocol.Variable] { return s.variables },
		fresh: func(c *txn, _ protocol.ValueChange) protocol.Variable {
			return protocol.Variable{UUID: uuid.NewString(), CreatedAt: c.now}
		},
		apply: func(_ *txn, variable *protocol.Variable, edit protocol.ValueChange) error {
			assign(&variable.Value, edit.Value)
			return assignValueName(&variable.Name, edit)
		},
		view:  copyOf[protocol.Variable],
		named: func(edit protocol.ValueChange) revision.Keys { return namedValue(edit, "") },
	}
}

// assignValueName also checks the value, which a new secret or variable must have.
func assignValueName(name *string, edit protocol.ValueChange) error {
	isNew := *name == ""
	if err := assignName("name", name, edit.Name, values.CheckName); err != nil {
		return err
	}
	if edit.Value != nil {
		return checkLength("value", *edit.Value, maxValueBytes)
	}
	if isNew {
		return invalid("value is required")
	}
	return nil
}

// namedValue is the key that an edit of a secret or a variable sets, if it sets one.
func namedValue(edit protocol.ValueChange, environment string) revision.Keys {
	if edit.Value == nil {
		return nil
	}
	return revision.Keys{revision.ValueKey(environment)}
}
