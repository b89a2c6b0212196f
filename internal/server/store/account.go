package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// ErrExists means that a row with that name is already there.
var ErrExists = errors.New("already exists")

// Account is an account's row.
type Account struct {
	UUID string
	Name string
	// Revision grows with every write that changes one of its objects.
	Revision int64
}

// Accounts lists the accounts by name.
func (s *Store) Accounts(ctx context.Context) ([]Account, error) {
	var accounts []Account
	var a Account
	err := each(ctx, s, `SELECT uuid, name, revision FROM accounts ORDER BY name`, nil,
		[]any{&a.UUID, &a.Name, &a.Revision}, func() error {
			accounts = append(accounts, a)
			return nil
		})
	return accounts, err
}

// Revision returns an account's current revision.
func (s *Store) Revision(ctx context.Context, account string) (revision int64, err error) {
	err = one(ctx, s, `SELECT revision FROM accounts WHERE uuid = $1`, []any{account}, &revision)
	return revision, err
}

// Tx is a write to one account. No other write to that account runs, on any replica, until it ends.
type Tx struct {
	ctx     context.Context
	tx      *sql.Tx
	account string
	// Revision is the account's, and moves on when the transaction saves objects.
	Revision   int64
	statements map[string]*sql.Stmt
	// lastEvent is 0 until it has been looked up.
	lastEvent int64
}

// CreateAccount adds an account, and lets fill give it its first objects.
func (s *Store) CreateAccount(ctx context.Context, uuid, name string, fill func(*Tx) error) error {
	return s.transact(ctx, uuid, func(t *Tx) error {
		added, err := t.exec(`INSERT INTO accounts (uuid, name, revision, forgotten) VALUES ($1, $2, 0, 0)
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
		const lock = `UPDATE accounts SET revision = revision WHERE uuid = $1 RETURNING revision`
		if err := one(ctx, t, lock, []any{account}, &t.Revision); err != nil {
			return fmt.Errorf("cannot lock the account: %w", err)
		}
		return change(t)
	})
}

func (s *Store) transact(ctx context.Context, account string, change func(*Tx) error) error {
	tx, err := s.writers.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("cannot begin a transaction: %w", err)
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := change(&Tx{ctx: ctx, tx: tx, account: account, statements: map[string]*sql.Stmt{}}); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("cannot commit: %w", err)
	}
	return nil
}

func (t *Tx) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if statement, ok := t.statements[query]; ok {
		return statement, nil
	}
	statement, err := t.tx.PrepareContext(ctx, query)
	if err == nil {
		t.statements[query] = statement
	}
	return statement, err
}

// exec runs a statement and reports whether it touched any row.
func (t *Tx) exec(query string, args ...any) (bool, error) {
	statement, err := t.prepare(t.ctx, query)
	if err != nil {
		return false, err
	}
	result, err := statement.ExecContext(t.ctx, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (t *Tx) run(query string, args ...any) error {
	_, err := t.exec(query, args...)
	return err
}
