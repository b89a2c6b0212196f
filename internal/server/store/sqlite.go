package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

// writerSettings sync every commit. The log is folded into the file at 64 MiB rather than 4, since one
// commit for a large fleet fills 4.
const writerSettings = "&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-32768)" +
	"&_pragma=wal_autocheckpoint(16384)&_pragma=journal_size_limit(100000000)"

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
	open := func(settings string, connections int) *sql.DB {
		// It fails only for a driver that is not linked.
		db, _ := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?_pragma=busy_timeout(30000)"+settings)
		return pool(db, connections)
	}
	const readerSettings = "&_pragma=query_only(1)"
	s := &Store{writers: open(writerSettings, 1), readers: open(readerSettings, 4), history: open(readerSettings, 4)}
	return s.migrated(ctx, goose.DialectSQLite3)
}
