package store

import (
	"context"
	"errors"
)

// ErrForgotten means that deletions since a revision can no longer be listed: start again from 0.
var ErrForgotten = errors.New("the changes since that revision are no longer known")

// Object is one piece of an account's current state. Kind and ID are unique across accounts.
type Object struct {
	Kind string
	ID   string
	// Body is JSON, or nil for a deleted object.
	Body []byte
}

// Changes visits, from one snapshot, the objects that changed after a revision, and returns the revision
// that they add up to.
func (s *Store) Changes(ctx context.Context, account string, after int64, visit func(Object) error) (int64, error) {
	var object Object
	var revision, forgotten int64
	reached := after
	err := each(ctx, s, `SELECT kind, id, revision, body FROM objects WHERE account = $1 AND revision > $2`,
		[]any{account, after}, []any{&object.Kind, &object.ID, &revision, &object.Body}, func() error {
			reached = max(reached, revision)
			return visit(object)
		})
	if err != nil {
		return 0, err
	}
	if err := one(ctx, s, `SELECT forgotten FROM accounts WHERE uuid = $1`, []any{account}, &forgotten); err != nil {
		return 0, err
	}
	if after > 0 && after < forgotten {
		return 0, ErrForgotten
	}
	return reached, nil
}

// Owner returns the account that holds an object.
func (s *Store) Owner(ctx context.Context, kind, id string) (account string, err error) {
	err = one(ctx, s, `SELECT account FROM objects WHERE kind = $1 AND id = $2 AND body IS NOT NULL`,
		[]any{kind, storable(id)}, &account)
	return account, err
}

// Save stores objects under the account's next revision.
func (t *Tx) Save(objects []Object) error {
	if len(objects) == 0 {
		return nil
	}
	t.Revision++
	for _, object := range objects {
		var body any
		if object.Body != nil {
			body = string(object.Body)
		}
		err := t.run(`INSERT INTO objects (kind, id, account, revision, body) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (kind, id) DO UPDATE SET revision = excluded.revision, body = excluded.body`,
			object.Kind, object.ID, t.account, t.Revision, body)
		if err != nil {
			return err
		}
	}
	return t.run(`UPDATE accounts SET revision = $1 WHERE uuid = $2`, t.Revision, t.account)
}

// ForgetDeletions drops the traces of objects deleted before a revision. Those of that revision stay,
// since the newest row is what tells a reader how far it has got.
func (t *Tx) ForgetDeletions(before int64) error {
	dropped, err := t.exec(`DELETE FROM objects WHERE account = $1 AND revision < $2 AND body IS NULL`, t.account, before)
	if err != nil || !dropped {
		return err
	}
	return t.run(`UPDATE accounts SET forgotten = $1 WHERE uuid = $2 AND forgotten < $1`, before, t.account)
}

// AddTarball keeps a release's bytes.
func (t *Tx) AddTarball(sha256 string, bytes []byte) error {
	return t.run(`INSERT INTO tarballs (account, sha256, bytes) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		t.account, sha256, bytes)
}

// Tarball returns a release's bytes.
func (s *Store) Tarball(ctx context.Context, account, sha256 string) (bytes []byte, err error) {
	err = one(ctx, s, `SELECT bytes FROM tarballs WHERE account = $1 AND sha256 = $2`, []any{account, sha256}, &bytes)
	return bytes, err
}
