package control

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/state"
	"kedge/internal/values"
)

// keptRotations is how many earlier values of a secret are redacted even when no machine has them any more.
// A machine may report a diff that shows the value it is replacing.
const keptRotations = 3

// secret is a stored secret. Its values are encrypted.
type secret struct {
	protocol.Secret
	// Sealed holds the default value, or nil if there is none, and then the values that were replaced last.
	Sealed [][]byte `json:"sealed"`
	// Own holds the environments' own values, by slug.
	Own map[string][]byte `json:"own,omitempty"`
}

func newSecret(c *txn) secret {
	return secret{Secret: protocol.Secret{UUID: uuid.NewString(), CreatedAt: c.now}, Sealed: [][]byte{nil}}
}

func (r *secret) view() protocol.Secret {
	view := r.Secret
	view.Environments, view.NoDefault = sortedSet(slices.Collect(maps.Keys(r.Own))), r.Sealed[0] == nil
	return view
}

// versions is as revision.OfSecret takes it.
func (r *secret) versions() map[string][]byte {
	versions := map[string][]byte{}
	if maps.Copy(versions, r.Own); r.Sealed[0] != nil {
		versions[""] = r.Sealed[0]
	}
	return versions
}

// setVersions replaces the values of a copy of a row.
func (c *txn) setVersions(row *secret, versions map[string][]byte) {
	sealed := [][]byte{versions[""]}
	for environment, old := range row.versions() {
		if !slices.Equal(old, versions[environment]) {
			sealed = append(sealed, old)
		}
	}
	sealed = append(sealed, row.Sealed[1:]...)
	row.Sealed, row.Own = sealed[:min(len(sealed), 1+keptRotations)], maps.Clone(versions)
	delete(row.Own, "")
	row.UpdatedAt, row.Warning = c.now, ""
	for _, version := range versions {
		if text, ok := c.unsealSecret(row.Name, version); ok && len(text) < values.MinSecretLength {
			row.Warning = "the value is so short that its redaction will hide innocent text too; if it is no secret, make it a variable"
		}
	}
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

// newRedactor knows every value that a machine may have, and the last few before those.
func (s *model) newRedactor() *values.Redactor {
	var all []string
	add := func(name string, versions ...[]byte) {
		for _, sealed := range versions {
			if text, ok := s.unsealSecret(name, sealed); ok && sealed != nil {
				all = append(all, text)
			}
		}
	}
	addPatch := func(patch *revision.Patch) {
		if patch.Scope.Kind == revision.Secret {
			add(patch.Scope.Name, slices.Collect(maps.Values(patch.Before.Versions()))...)
			add(patch.Scope.Name, slices.Collect(maps.Values(patch.After.Versions()))...)
		}
	}
	for _, row := range s.secrets.Rows {
		add(row.Name, slices.AppendSeq(slices.Clone(row.Sealed), maps.Values(row.Own))...)
	}
	for _, change := range s.changes.Rows {
		addPatch(&change.Patch)
	}
	if s.preview != nil && s.preview.Edit != nil {
		addPatch(&s.preview.Edit.Patch)
	}
	return values.NewRedactor(sortedSet(all)...)
}

// Secrets are the texts that values and manifests name as {{ secrets.NAME }}. Only machines get them back.
func (s *Session) Secrets() Collection[protocol.Secret, protocol.SecretChange] {
	return collection[secret, protocol.Secret, protocol.SecretChange]{
		session: s,
		table:   func(s *model) *state.Table[secret] { return s.secrets },
		fresh:   func(c *txn, _ protocol.SecretChange) secret { return newSecret(c) },
		apply:   applySecret,
		view:    (*secret).view,
		named: func(edit protocol.SecretChange) revision.Keys {
			return namedValue(edit.ValueChange, edit.EnvironmentSlug)
		},
	}
}

func applySecret(c *txn, row *secret, edit protocol.SecretChange) error {
	err := cmp.Or(assignValueName(&row.Name, edit.ValueChange), c.environments.CheckName("environment_slug", edit.EnvironmentSlug))
	if err != nil || edit.Value == nil {
		return err
	}
	if *edit.Value == "" {
		// Nearly always an unset shell variable, and it would blank a password across the fleet.
		return invalid("value: a secret cannot be empty")
	}
	versions := row.versions()
	if current, err := c.unseal(secretPurpose(row.Name), versions[edit.EnvironmentSlug]); err != nil || current == *edit.Value {
		return err
	}
	versions[edit.EnvironmentSlug] = c.seal(secretPurpose(row.Name), *edit.Value)
	c.setVersions(row, versions)
	return nil
}

// DeleteOwnSecret takes an environment's own value of a secret away, which leaves it the default.
func (s *Session) DeleteOwnSecret(ctx context.Context, key, environment string) error {
	_, err := editing(ctx, s, func(c *txn) (none struct{}, err error) {
		old, err := c.secrets.Find(key)
		if err != nil {
			return none, err
		}
		if env, err := c.environments.Find(environment); err == nil {
			environment = env.Slug
		}
		row, versions := *old, old.versions()
		if old.Own[environment] == nil {
			return none, refuse(http.StatusNotFound, "the secret %s has no value of its own for the environment %.80q", old.Name, environment)
		}
		if delete(versions, environment); len(versions) == 0 {
			return none, conflict("that is the only value of the secret %s, so delete the secret itself", old.Name)
		}
		c.setVersions(&row, versions)
		return none, stage(c, s, old, &row, nil, func() error { return replace(c, c.secrets, old, &row, (*secret).view) })
	})
	return err
}

func (c *txn) restoreSecret(name string, versions map[string][]byte) error {
	old := c.secrets.Names[name]
	if len(versions) == 0 {
		return replace(c, c.secrets, old, nil, (*secret).view)
	}
	for environment := range versions {
		if environment != "" && c.environments.Names[environment] == nil {
			return conflict("the environment %s has been deleted", environment)
		}
	}
	row := newSecret(c)
	row.Name = name
	assign(&row, old)
	c.setVersions(&row, versions)
	return replace(c, c.secrets, old, &row, (*secret).view)
}
