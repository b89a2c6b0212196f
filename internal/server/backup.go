package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"kedge/internal/server/pki"
)

const backupFormat = 1

// backupHeader is the first line of a backup, which is JSON lines in gzip. The database's export follows.
type backupHeader struct {
	Format    int       `json:"kedge_backup"`
	CreatedAt time.Time `json:"created_at"`
	Keys      []byte    `json:"keys"`
}

// Backup writes the keys and one moment of the database. A server may go on serving meanwhile.
func (in *Installation) Backup(ctx context.Context, to io.Writer) error {
	keys, err := os.ReadFile(in.config.path(pki.KeysFile))
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(to)
	out := json.NewEncoder(packed)
	if err := out.Encode(backupHeader{Format: backupFormat, CreatedAt: in.Plane.Now(), Keys: keys}); err != nil {
		return err
	}
	if err := in.Store.Export(ctx, out); err != nil {
		return err
	}
	return packed.Close()
}

// Restore makes an installation from a backup, where there is none. It returns when the backup was taken.
func Restore(ctx context.Context, config Config, from io.Reader) (taken time.Time, err error) {
	if err := config.checkOwner(); err != nil {
		return taken, err
	}
	if config.Database == "" && !config.lacks(DatabaseFile) {
		return taken, fmt.Errorf("%s already exists: restore into an empty directory", config.path(DatabaseFile))
	}
	lock, err := config.lock(unix.LOCK_EX)
	if err != nil {
		return taken, err
	}
	defer lock.Close()
	taken, err = restore(ctx, config, from)
	return taken, errors.Join(err, lock.Sync())
}

// restore makes its files beside their places, and moves them in only when all of the backup has been read.
func restore(ctx context.Context, config Config, from io.Reader) (taken time.Time, err error) {
	header, in, err := openBackup(from)
	if err != nil {
		return taken, err
	}
	staged := config
	if staged.DataDir, err = os.MkdirTemp(config.DataDir, ".restore-"); err != nil {
		return taken, err
	}
	defer os.RemoveAll(staged.DataDir)
	keys, err := pki.Install(staged.DataDir, header.Keys, time.Now)
	if err != nil {
		return taken, err
	}
	if !config.lacks(pki.KeysFile) {
		if present, err := pki.Open(config.DataDir, time.Now); err != nil || present.CAFingerprint() != keys.CAFingerprint() {
			return taken, fmt.Errorf("%s holds the keys of another installation: restore into an empty directory", config.DataDir)
		}
	}
	db, err := staged.openStore(ctx)
	if err != nil {
		return taken, err
	}
	if err := errors.Join(db.Import(ctx, in), db.Close()); err != nil {
		return taken, err
	}
	if config.Database == "" {
		if err := renameDatabase(staged.path(DatabaseFile), config.path(DatabaseFile)); err != nil {
			return taken, err
		}
	}
	// The keys come last: a database without them is refused, and never served as it stands.
	_, err = pki.Install(config.DataDir, header.Keys, time.Now)
	return header.CreatedAt, err
}

func openBackup(from io.Reader) (header backupHeader, in *json.Decoder, err error) {
	unpacked, err := gzip.NewReader(from)
	if err != nil {
		return header, nil, fmt.Errorf("it is not a Kedge backup: %w", err)
	}
	in = json.NewDecoder(unpacked)
	err = in.Decode(&header)
	switch {
	case header.Format > backupFormat:
		return header, nil, fmt.Errorf("it has format %d from a newer Kedge, and this one reads format %d", header.Format, backupFormat)
	case err != nil || header.Format != backupFormat:
		return header, nil, errors.New("it is damaged, or not a Kedge backup")
	}
	return header, in, nil
}

// renameDatabase moves a closed SQLite database. A log under either name means that the file is not all
// of it, or would be mixed with another's.
func renameDatabase(from, to string) error {
	for _, path := range []string{from + "-wal", to + "-wal"} {
		if _, err := os.Stat(path); err == nil {
			return fmt.Errorf("%s is in the way: it belongs to a database that is open or was not closed", filepath.Base(path))
		}
	}
	return os.Rename(from, to)
}

// Move copies an installation from SQLite into the empty PostgreSQL database of config, and retires the
// file. No server may be running, since what it wrote afterwards would be left behind.
func Move(ctx context.Context, config Config) error {
	source := config
	source.Database = ""
	if config.Database == "" {
		return errors.New("--database is required: the empty PostgreSQL database to move to")
	}
	in, err := Open(ctx, source)
	if err != nil {
		return err
	}
	if err := in.Close(); err != nil {
		return err
	}
	lock, err := config.lock(unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	if in.Store, err = source.openStore(ctx); err != nil {
		return err
	}
	if err := errors.Join(in.copyTo(ctx, config), in.Store.Close()); err != nil {
		return err
	}
	return errors.Join(renameDatabase(config.path(DatabaseFile), config.path(MovedFile)), lock.Sync())
}

func (in *Installation) copyTo(ctx context.Context, config Config) error {
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(in.Backup(ctx, to)) }()
	_, err := restore(ctx, config, from)
	return err
}
