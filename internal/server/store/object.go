package store

import (
	"context"
	"errors"
	"math/rand/v2"
)

// keptCommits is how far behind a cache can be and still catch up.
const keptCommits = 1 << 14

// ErrUnknownVersion means that a version is too old, or is no ancestor of the current one. Start again from
// the zero Version.
var ErrUnknownVersion = errors.New("the changes since that version are not known")

// Object is one piece of an account's current state. Kind and ID are unique across accounts.
type Object struct {
	Kind string
	ID   string
	// Body is JSON, or nil for a deleted object.
	Body []byte
}

// Changes visits, from one snapshot, the objects that changed after a version, and returns the version
// that they add up to.
func (s *Store) Changes(ctx context.Context, account string, after Version, visit func(Object) error) (reached Version, err error) {
	err = snapshot(ctx, s.readers, func(db querier) error {
		reached, err = changes(ctx, db, account, after, visit)
		return err
	})
	return reached, err
}

// Changes is Store.Changes under the account's lock.
func (t *Tx) Changes(ctx context.Context, account string, after Version, visit func(Object) error) (Version, error) {
	return changes(ctx, t, account, after, visit)
}

func changes(ctx context.Context, db querier, account string, after Version, visit func(Object) error) (current Version, err error) {
	var known bool
	err = one(ctx, db, `SELECT revision, nonce, EXISTS (SELECT 1 FROM commits WHERE account = $1 AND slot = $2 AND nonce = $3)
		FROM accounts WHERE uuid = $1`, []any{account, after.Revision % keptCommits, after.Nonce}, &current.Revision, &current.Nonce, &known)
	if err != nil || current == after {
		return current, err
	}
	if !known && after != (Version{}) {
		return current, ErrUnknownVersion
	}
	var object Object
	return current, each(ctx, db, `SELECT kind, id, body FROM objects WHERE account = $1 AND revision > $2`,
		[]any{account, after.Revision}, []any{&object.Kind, &object.ID, &object.Body}, func() error { return visit(object) })
}

// Owner returns the account that holds an object.
func (s *Store) Owner(ctx context.Context, kind, id string) (account string, err error) {
	err = one(ctx, s.readers, `SELECT account FROM objects WHERE kind = $1 AND id = $2 AND body IS NOT NULL`,
		[]any{kind, storable(id)}, &account)
	return account, err
}

// Save stores objects under the account's next version.
func (t *Tx) Save(objects []Object) error {
	if len(objects) == 0 {
		return nil
	}
	t.Version = Version{Revision: t.Version.Revision + 1, Nonce: rand.Int64()}
	for _, object := range objects {
		var body any
		if object.Body != nil {
			body = string(object.Body)
		}
		err := t.run(`INSERT INTO objects (kind, id, account, revision, body) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (kind, id) DO UPDATE SET revision = excluded.revision, body = excluded.body`,
			object.Kind, object.ID, t.account, t.Version.Revision, body)
		if err != nil {
			return err
		}
	}
	return errors.Join(
		t.run(`UPDATE accounts SET revision = $1, nonce = $2 WHERE uuid = $3`, t.Version.Revision, t.Version.Nonce, t.account),
		t.run(`INSERT INTO commits (account, slot, nonce) VALUES ($1, $2, $3) ON CONFLICT (account, slot) DO UPDATE SET nonce = excluded.nonce`,
			t.account, t.Version.Revision%keptCommits, t.Version.Nonce),
	)
}

// ForgetDeletions drops the traces of deletions that no cache can still catch up with.
func (t *Tx) ForgetDeletions() error {
	return t.run(`DELETE FROM objects WHERE account = $1 AND revision < $2 AND body IS NULL`, t.account, t.Version.Revision-keptCommits)
}

// AddTarball keeps a release's bytes.
func (t *Tx) AddTarball(sha256 string, bytes []byte) error {
	return t.run(`INSERT INTO tarballs (account, sha256, bytes) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		t.account, sha256, bytes)
}

// Tarball returns a release's bytes.
func (s *Store) Tarball(ctx context.Context, account, sha256 string) (bytes []byte, err error) {
	err = one(ctx, s.readers, `SELECT bytes FROM tarballs WHERE account = $1 AND sha256 = $2`, []any{account, sha256}, &bytes)
	return bytes, err
}
