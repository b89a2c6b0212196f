package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const connectTimeout = 10 * time.Second

// writerSession overrides what a database's owner may have set for other programs. A commit waits at
// least for the local disk. A replica that freezes loses its locks. And a plan that was cached while a table was
// small does not go on scanning all of it.
const writerSession = `SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
	SET default_transaction_isolation = 'read committed';
	SET idle_in_transaction_session_timeout = '1min';
	SET enable_seqscan = off`

// OpenPostgres opens the database at a postgres:// URL.
func OpenPostgres(ctx context.Context, address string) (*Store, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		// The cause would quote the URL, and a malformed one hides its password badly.
		return nil, errors.New("cannot open the database: the URL must be like postgres://USER:PASSWORD@HOST/NAME, with any special character percent-encoded and any file that it names readable")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// Replicas that start together take turns to migrate.
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return nil, err
	}
	s := &Store{remote: true, readers: pool(stdlib.OpenDB(*config), 4), history: pool(stdlib.OpenDB(*config), 4)}
	s.writers = pool(stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, writerSession)
		return err
	})), 8)
	return s.migrated(ctx, goose.DialectPostgres, goose.WithSessionLocker(locker))
}

// pipeline sends statements in one round trip.
func pipeline(ctx context.Context, conn *sql.Conn, batch *pgx.Batch) error {
	return conn.Raw(func(driver any) error { return driver.(*stdlib.Conn).Conn().SendBatch(ctx, batch).Close() })
}
