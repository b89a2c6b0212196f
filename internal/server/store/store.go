// Package store is the database: SQLite or PostgreSQL, through one set of queries.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// ErrNotFound means that no such row exists.
var ErrNotFound = errors.New("not found")

// schemaVersion is the number of the last migration.
const schemaVersion = 1

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database at the current schema version.
type Store struct {
	// The pools are apart so that a write can always read, a slow search of history keeps no agent waiting,
	// and SQLite has only one writer.
	writers, readers, history *sql.DB
	// remote means that each statement costs a round trip, unless it is sent together with others.
	remote bool
}

func pool(db *sql.DB, connections int) *sql.DB {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

func (s *Store) migrated(ctx context.Context, dialect goose.Dialect, options ...goose.ProviderOption) (*Store, error) {
	if err := migrate(ctx, s.writers, dialect, options); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database: %w", err), s.Close())
	}
	return s, nil
}

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, options []goose.ProviderOption) error {
	scripts, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, scripts, options...)
	if err != nil {
		return err
	}
	current, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if err := checkSchema(current); err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

func checkSchema(version int64) error {
	if version > schemaVersion {
		return fmt.Errorf("it has schema version %d from a newer Kedge, and this one knows up to %d", version, schemaVersion)
	}
	return nil
}

// Close closes the database. The writer goes last, since only it can fold SQLite's log into the file.
func (s *Store) Close() error {
	return errors.Join(s.readers.Close(), s.history.Close(), s.writers.Close())
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.readers.PingContext(ctx) }

// snapshot runs read on one moment of the database.
func snapshot(ctx context.Context, db *sql.DB, read func(querier) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it has written nothing
	return read(tx)
}
