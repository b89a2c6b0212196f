package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrClaimed means that an agent is using the store.
var ErrClaimed = errors.New("an agent is already running with this state directory")

// Claim makes the caller the store's only agent, until it calls release or dies.
func (s Store) Claim() (release func(), err error) { return s.claim(claimFile) }

// Claimed reports whether an agent is running.
func (s Store) Claimed() bool { return s.claimed(claimFile) }

// claim takes an open file description lock because, unlike flock, that can be tested without taking it.
func (s Store) claim(name string) (release func(), err error) {
	file, err := s.lockFile(name)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		file.Close()
		if errors.Is(err, unix.EAGAIN) {
			return nil, ErrClaimed
		}
		return nil, fmt.Errorf("cannot lock %s: %w", file.Name(), err)
	}
	return func() {
		// A child between fork and exec shares the lock, so closing alone might not free it at once.
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
		file.Close()
	}, nil
}

func (s Store) claimed(name string) bool {
	file, err := os.Open(s.dir.Path(name))
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

func (s Store) lockFile(name string) (*os.File, error) {
	if err := s.dir.Create(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(s.dir.Path(name)), 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the state directory: %w", err)
	}
	file, err := os.OpenFile(s.dir.Path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state directory: %w", err)
	}
	return file, nil
}
