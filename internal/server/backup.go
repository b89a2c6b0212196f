package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"kedge/internal/server/control"
	"kedge/internal/server/pki"
	"kedge/internal/server/store"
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

// Restore makes an installation from a backup, where there is none, and returns when the backup was taken.
// With pause it pauses every environment, so that what was lost can be made again first.
func Restore(ctx context.Context, config Config, from io.Reader, pause bool) (taken time.Time, err error) {
	if err := config.checkOwner(); err != nil {
		return taken, err
	}
	if !config.lacks(DatabaseFile) {
		return taken, fmt.Errorf("%s already exists: restore into an empty directory", config.path(DatabaseFile))
	}
	lock, err := config.lock(unix.LOCK_EX)
	if err != nil {
		return taken, err
	}
	defer lock.Close()
	header, rows, err := openBackup(from)
	if err != nil {
		return taken, err
	}
	// It is first made whole, on SQLite, beside its place.
	staged := Config{Now: config.Now, Log: config.Log}
	if staged.DataDir, err = os.MkdirTemp(config.DataDir, ".restore-"); err != nil {
		return taken, err
	}
	defer os.RemoveAll(staged.DataDir)
	if err := config.stageKeys(staged, header.Keys); err != nil {
		return taken, err
	}
	if err := staged.withStore(ctx, func(db *store.Store) error { return db.Import(ctx, rows) }); err != nil {
		return taken, err
	}
	in, err := Open(ctx, staged)
	if err != nil {
		return taken, err
	}
	if pause {
		err = in.pauseAll(ctx, "the server was restored from a backup of "+header.CreatedAt.Format(time.RFC3339))
	}
	if err := errors.Join(err, in.Close()); err != nil {
		return taken, err
	}
	if config.Database == "" {
		err = renameDatabase(staged.path(DatabaseFile), config.path(DatabaseFile))
	} else {
		err = copyDatabase(ctx, staged, config)
	}
	if err != nil {
		return taken, err
	}
	// The keys come last: a database without them is refused, and never served as it stands.
	_, err = pki.Install(config.DataDir, header.Keys, time.Now)
	return header.CreatedAt, errors.Join(err, lock.Sync())
}

func (c Config) stageKeys(staged Config, content []byte) error {
	keys, err := pki.Install(staged.DataDir, content, time.Now)
	if err != nil {
		return errors.New("its keys are damaged, or from a newer Kedge")
	}
	if c.lacks(pki.KeysFile) {
		return nil
	}
	if present, err := pki.Open(c.DataDir, time.Now); err != nil || present.CAFingerprint() != keys.CAFingerprint() {
		return fmt.Errorf("%s holds the keys of another installation: restore into an empty directory", c.DataDir)
	}
	return nil
}

func (in *Installation) pauseAll(ctx context.Context, reason string) error {
	operators, err := in.Plane.Operators(ctx)
	if err != nil {
		return err
	}
	for _, operator := range operators {
		environments, err := operator.Environments().List(ctx, control.Query{})
		if err != nil {
			return err
		}
		for _, environment := range environments.Items {
			if environment.ConfigPaused {
				continue
			}
			if _, err := operator.PauseEnvironment(ctx, environment.UUID, control.Pause(reason)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c Config) withStore(ctx context.Context, use func(*store.Store) error) error {
	db, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

func copyDatabase(ctx context.Context, from, to Config) error {
	return from.withStore(ctx, func(source *store.Store) error {
		reader, writer := io.Pipe()
		var exporting sync.WaitGroup
		defer exporting.Wait()
		defer reader.Close()
		exporting.Go(func() { writer.CloseWithError(source.Export(ctx, json.NewEncoder(writer))) })
		return to.withStore(ctx, func(target *store.Store) error { return target.Import(ctx, json.NewDecoder(reader)) })
	})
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
			return fmt.Errorf("%s is in the way: it belongs to a database that is open or was not closed", path)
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
	if config.lacks(DatabaseFile) {
		return fmt.Errorf("%s has no %s to move", config.DataDir, DatabaseFile)
	}
	if err := config.checkOwner(); err != nil {
		return err
	}
	lock, err := config.lock(unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := copyDatabase(ctx, source, config); err != nil {
		return err
	}
	return errors.Join(renameDatabase(config.path(DatabaseFile), config.path(MovedFile)), lock.Sync())
}
