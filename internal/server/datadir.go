package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// What the data directory holds, beside the files of package pki.
const (
	DatabaseFile   = "kedge.db"
	AdminTokenFile = "admin.token"
	// MovedFile is what DatabaseFile is called after a move to PostgreSQL.
	MovedFile = DatabaseFile + ".moved"
	mirrorDir = "mirrors"
)

func (c Config) path(name string) string { return filepath.Join(c.DataDir, name) }

func (c Config) lacks(name string) bool {
	_, err := os.Stat(c.path(name))
	return errors.Is(err, fs.ErrNotExist)
}

// checkOwner refuses a caller who cannot use the data directory, and root, who would leave files in it
// that the server cannot write.
func (c Config) checkOwner() error {
	info, err := os.Stat(c.DataDir)
	if err != nil {
		return nil // using it gives the better message
	}
	owner, caller := int(info.Sys().(*syscall.Stat_t).Uid), os.Geteuid()
	if owner == caller || caller != 0 && unix.Access(c.DataDir, unix.W_OK) == nil {
		return nil
	}
	name := "#" + strconv.Itoa(owner)
	if known, err := user.LookupId(strconv.Itoa(owner)); err == nil {
		name = known.Username
	}
	return fmt.Errorf("%s belongs to the user %s, so run this as that user: sudo -u '%[2]s' kedge-server …", c.DataDir, name)
}

// lock makes the data directory if need be, and holds it until the file is closed. Whoever has its SQLite
// database open holds it shared.
func (c Config) lock(how int) (*dirLock, error) {
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	dir, err := os.Open(c.DataDir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the data directory: %w", err)
	}
	if err = unix.Flock(int(dir.Fd()), how|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = errors.New("another kedge-server is using it; stop that, or let it finish")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", c.DataDir, err), dir.Close())
	}
	return &dirLock{dir}, nil
}

type dirLock struct{ *os.File }

// Close unlocks first, since a child that is just being started shares the descriptor and would keep the lock.
func (l *dirLock) Close() error {
	return errors.Join(unix.Flock(int(l.Fd()), unix.LOCK_UN), l.File.Close())
}
