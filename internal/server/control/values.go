package control

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/state"
	"kedge/internal/values"
)

const (
	defaultMergePriority = 100
	maxValueBytes        = 256 << 10
	// keptRotations is how many earlier values of a secret are still redacted. A machine may report a
	// diff that shows the value it is replacing.
	keptRotations = 3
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
		view: copyOf[protocol.Variable],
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

// secret is a stored secret.
type secret struct {
	protocol.Secret
	// Sealed holds the value and then the earlier ones, each encrypted.
	Sealed [][]byte `json:"sealed"`
}

func secretPurpose(name string) string { return "secret/" + name }

// unsealSecret logs a failure. The machines that need the secret become errored, as if it were missing.
func (s *model) unsealSecret(name string, sealed []byte) (string, bool) {
	text, err := s.unseal(secretPurpose(name), sealed)
	if err != nil {
		s.plane.config.Log.Error("cannot decrypt a secret", "name", name, "error", err)
	}
	return text, err == nil
}

// newRedactor knows the earlier values of secrets too.
func (s *model) newRedactor() *values.Redactor {
	var all []string
	for _, row := range s.secrets.Rows {
		for _, sealed := range row.Sealed {
			if text, ok := s.unsealSecret(row.Name, sealed); ok {
				all = append(all, text)
			}
		}
	}
	return values.NewRedactor(all...)
}

// Secrets are the texts that values and manifests name as {{ secrets.NAME }}. Only machines get them back.
func (s *Session) Secrets() Collection[protocol.Secret, protocol.ValueChange] {
	return collection[secret, protocol.Secret, protocol.ValueChange]{
		session: s,
		table:   func(s *model) *state.Table[secret] { return s.secrets },
		fresh: func(c *txn, _ protocol.ValueChange) secret {
			return secret{Secret: protocol.Secret{UUID: uuid.NewString(), CreatedAt: c.now, Environments: []string{}}}
		},
		apply: applySecret,
		view:  func(r *secret) protocol.Secret { return r.Secret },
	}
}

func applySecret(c *txn, row *secret, edit protocol.ValueChange) error {
	if err := assignValueName(&row.Name, edit); err != nil || edit.Value == nil {
		return err
	}
	if *edit.Value == "" {
		// Nearly always an unset shell variable, and it would blank a password across the fleet.
		return invalid("value: a secret cannot be empty")
	}
	if len(row.Sealed) > 0 {
		if current, err := c.unseal(secretPurpose(row.Name), row.Sealed[0]); err != nil || current == *edit.Value {
			return err
		}
	}
	earlier := row.Sealed[:min(len(row.Sealed), keptRotations)]
	row.Sealed = append([][]byte{c.seal(secretPurpose(row.Name), *edit.Value)}, earlier...)
	row.UpdatedAt, row.Warning = c.now, ""
	if len(*edit.Value) < values.MinSecretLength {
		row.Warning = "the value is so short that its redaction will hide innocent text too; if it is no secret, make it a variable"
	}
	return nil
}
