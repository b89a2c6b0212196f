package store

import (
	"context"
	"errors"
	"fmt"
)

// ErrExists means that a row with that name is already there.
var ErrExists = errors.New("already exists")

// Version names one state of an account's objects.
type Version struct {
	// Revision counts the commits that led to it.
	Revision int64
	// Nonce tells it from another with the same revision, written after the database was put back in time.
	Nonce int64
}

// Account is an account's row.
type Account struct {
	UUID string
	Name string
	Version
}

// Accounts lists the accounts by name.
func (s *Store) Accounts(ctx context.Context) ([]Account, error) {
	var accounts []Account
	var a Account
	err := each(ctx, s.readers, `SELECT uuid, name, revision, nonce FROM accounts ORDER BY name`, nil,
		[]any{&a.UUID, &a.Name, &a.Revision, &a.Nonce}, func() error {
			accounts = append(accounts, a)
			return nil
		})
	return accounts, err
}

// Version returns an account's current version.
func (s *Store) Version(ctx context.Context, account string) (v Version, err error) {
	err = one(ctx, s.readers, `SELECT revision, nonce FROM accounts WHERE uuid = $1`, []any{account}, &v.Revision, &v.Nonce)
	return v, err
}

// CreateAccount adds an account, and lets fill give it its first objects.
func (s *Store) CreateAccount(ctx context.Context, uuid, name string, fill func(*Tx) error) error {
	return s.transact(ctx, uuid, func(t *Tx) error {
		added, err := t.exec(`INSERT INTO accounts (uuid, name, revision, nonce) VALUES ($1, $2, 0, 0)
			ON CONFLICT DO NOTHING`, uuid, name)
		if err != nil {
			return err
		}
		if !added {
			return ErrExists
		}
		return fill(t)
	})
}

// Write locks an account and runs change. What it did is durable when Write returns nil.
func (s *Store) Write(ctx context.Context, account string, change func(*Tx) error) error {
	return s.transact(ctx, account, func(t *Tx) error {
		// An update is the row lock that both databases have.
		const lock = `UPDATE accounts SET revision = revision WHERE uuid = $1 RETURNING revision, nonce`
		if err := one(ctx, t, lock, []any{account}, &t.Version.Revision, &t.Version.Nonce); err != nil {
			return fmt.Errorf("cannot lock the account: %w", err)
		}
		return change(t)
	})
}
