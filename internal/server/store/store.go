// Package store is the database: SQLite or PostgreSQL, through one set of queries.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"runtime"
	"sync"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

// ErrNotFound means that no such row exists.
var ErrNotFound = errors.New("not found")

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database at the current schema version.
type Store struct {
	// The pools are apart so that a write can always read, and since SQLite has only one writer.
	readers, writers *sql.DB
	// statements maps the text of a read query to its *sql.Stmt.
	statements sync.Map
}

// OpenSQLite opens the database file at an absolute path, creating it if need be.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	// SQLite would create the file readable by all, and gives its journals the same mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot create the database: %w", err)
	}
	source := "file:" + (&url.URL{Path: path}).EscapedPath() + "?_pragma=busy_timeout(30000)"
	writers, err := sql.Open("sqlite", source+"&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-32768)")
	if err != nil {
		return nil, fmt.Errorf("cannot open the database: %w", err)
	}
	readers, err := sql.Open("sqlite", source+"&_pragma=query_only(1)")
	if err != nil {
		return nil, fmt.Errorf("cannot open the database: %w", err)
	}
	limitPool(writers, 1)
	limitPool(readers, 2*runtime.GOMAXPROCS(0))
	return migrated(ctx, &Store{readers: readers, writers: writers}, goose.DialectSQLite3)
}

// OpenPostgres opens the database at a postgres:// URL.
func OpenPostgres(ctx context.Context, address string) (*Store, error) {
	readers, err := sql.Open("pgx", address)
	if err != nil {
		return nil, fmt.Errorf("cannot open the database: %w", err)
	}
	writers, err := sql.Open("pgx", address)
	if err != nil {
		return nil, fmt.Errorf("cannot open the database: %w", err)
	}
	limitPool(readers, 8)
	limitPool(writers, 8)
	// Replicas that start together take turns to migrate.
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return nil, err
	}
	return migrated(ctx, &Store{readers: readers, writers: writers}, goose.DialectPostgres, goose.WithSessionLocker(locker))
}

func limitPool(pool *sql.DB, connections int) {
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
}

func migrated(ctx context.Context, s *Store, dialect goose.Dialect, options ...goose.ProviderOption) (*Store, error) {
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
	sources := provider.ListSources()
	if known := sources[len(sources)-1].Version; current > known {
		return fmt.Errorf("it has schema version %d from a newer Kedge, and this one knows up to %d", current, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writers.Close()) }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.readers.PingContext(ctx) }
