// Package host is the only door to a managed machine: its files, its programs and what it says of itself.
//
// Every path is absolute within the host's root, and no path or link leads out of it.
package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Host is a machine, or a tree that is managed as if it were one. It is safe for concurrent use.
type Host struct {
	*tree
	// witness may be nil.
	witness Witness
}

// tree is what all views of a Host share.
type tree struct {
	root   string
	rootFD int
	// self and selfGroup are who Kedge runs as.
	self, selfGroup int
	// generation counts calls of Forget.
	generation atomic.Uint64

	users, groups Cache[*accounts]

	selinux func() bool

	// making lets one walk at a time make parents, since each takes after the one above it.
	making sync.Mutex

	// mu guards the rest.
	mu sync.Mutex
	// unsynced holds the paths whose changes may not be on disk yet.
	unsynced map[string]struct{}
	// unlabelled holds the new paths that await Relabel, one to a line.
	unlabelled []byte
}

// Open manages the directory root as if it were /.
func Open(root string) (*Host, error) {
	// An unset shell variable must not choose the working directory, which may well be /.
	if root == "" {
		return nil, errors.New("cannot open the root: its name is empty")
	}
	resolved, err := filepath.Abs(root)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the root %s: %w", root, err)
	}
	fd, err := unix.Open(resolved, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, failure("open the root", root, err)
	}
	h := &Host{tree: &tree{root: resolved, rootFD: fd, self: os.Geteuid(), selfGroup: os.Getegid()}}
	h.selinux = sync.OnceValue(func() bool { return h.Live() && h.Exists("/sys/fs/selinux/enforce") && h.Has("restorecon") })
	return h, nil
}

// Close releases the root.
func (h *Host) Close() error { return unix.Close(h.rootFD) }

// Root is the real, absolute path of the managed tree.
func (h *Host) Root() string { return h.root }

// Live reports whether the root is the running machine, whose kernel and services may be changed too.
func (h *Host) Live() bool { return h.root == "/" }

// Privileged reports whether Kedge runs as root.
func (h *Host) Privileged() bool { return h.self == 0 }

// Forget empties every Cache of this host. A pass calls it when it starts and after each change.
func (h *Host) Forget() { h.generation.Add(1) }

// Cache holds something read from a host, until the host may have changed. Its zero value is empty.
type Cache[T any] struct {
	mu         sync.Mutex
	loaded     bool
	generation uint64
	value      T
	err        error
}

// Get returns what load gave, calling it once for all callers after each Forget.
func (c *Cache[T]) Get(h *Host, load func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := h.generation.Load(); !c.loaded || c.generation != now {
		c.value, c.err = load()
		c.loaded, c.generation = true, now
	}
	return c.value, c.err
}

// failure words an error as "cannot VERB PATH: cause", and passes nil through.
func failure(verb, path string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w", verb, path, cause)
}
