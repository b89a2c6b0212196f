package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// maxPipeline bounds the statements that wait for one round trip.
const maxPipeline = 2000

// Tx is a write to one account. No other write to that account runs, on any replica, until it ends.
// A statement may be sent later, together with others, so its error may come from a later call.
type Tx struct {
	ctx     context.Context
	conn    *sql.Conn
	tx      *sql.Tx
	account string
	// Version is the account's, and moves on when the transaction saves objects.
	Version Version

	// unsent is nil for a local database, whose statements are prepared and run at once.
	unsent   *pgx.Batch
	prepared map[string]*sql.Stmt
	// lastEvent is 0 until it has been looked up.
	lastEvent int64
}

func (s *Store) transact(ctx context.Context, account string, change func(*Tx) error) error {
	conn, err := s.writers.Conn(ctx)
	if err != nil {
		return fmt.Errorf("cannot begin a transaction: %w", err)
	}
	defer conn.Close()
	// database/sql would roll back behind a pipeline's back, which would then run outside any transaction.
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return fmt.Errorf("cannot begin a transaction: %w", err)
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	t := &Tx{ctx: ctx, conn: conn, tx: tx, account: account, prepared: map[string]*sql.Stmt{}}
	if s.remote {
		t.unsent = &pgx.Batch{}
	}
	if err := change(t); err != nil {
		return err
	}
	if err := t.flush(); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("cannot commit: %w", err)
	}
	return nil
}

// QueryContext makes a Tx a querier, which sees all of its earlier statements.
func (t *Tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := t.flush(); err != nil {
		return nil, err
	}
	return t.tx.QueryContext(ctx, query, args...)
}

// send runs a statement by the next flush at the latest, and then sets whether it touched any row.
func (t *Tx) send(touched *bool, query string, args ...any) (err error) {
	if t.unsent != nil {
		t.unsent.Queue(query, args...).Exec(func(tag pgconn.CommandTag) error {
			*touched = tag.RowsAffected() > 0
			return nil
		})
		if t.unsent.Len() < maxPipeline {
			return nil
		}
		return t.flush()
	}
	if t.prepared[query] == nil {
		if t.prepared[query], err = t.tx.PrepareContext(t.ctx, query); err != nil {
			return err
		}
	}
	// With a context, the driver would start a goroutine for each of these short statements.
	result, err := t.prepared[query].Exec(args...)
	if err != nil {
		return err
	}
	rows, err := result.RowsAffected()
	*touched = rows > 0
	return err
}

func (t *Tx) flush() error {
	batch := t.unsent
	if batch == nil || batch.Len() == 0 {
		return t.ctx.Err()
	}
	t.unsent = &pgx.Batch{}
	return pipeline(t.ctx, t.conn, batch)
}

// run is for a statement whose outcome does not matter.
func (t *Tx) run(query string, args ...any) error { return t.send(new(bool), query, args...) }

// exec runs a statement now, and reports whether it touched any row.
func (t *Tx) exec(query string, args ...any) (touched bool, err error) {
	if err := t.send(&touched, query, args...); err != nil {
		return false, err
	}
	err = t.flush()
	return touched, err
}
