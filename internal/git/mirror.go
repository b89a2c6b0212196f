package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// mirroredHead is where a mirror keeps its remote's HEAD.
const mirroredHead = "refs/remote/HEAD"

// Mirror is a cached bare copy of a remote's branches and tags. It holds neither the URL nor a credential,
// may be deleted at any time between uses, and may be shared by goroutines and processes.
type Mirror struct {
	Repo
	Remote Remote
}

// NewMirror describes the mirror in dir. The first Fetch creates it.
func NewMirror(dir string, remote Remote) *Mirror {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return &Mirror{Repo: Repo{gitDir: dir}, Remote: remote}
}

// Fetch makes the mirror equal to the remote, following refs that were moved or deleted.
func (m *Mirror) Fetch(ctx context.Context) error {
	if err := m.fetch(ctx); err != nil {
		return fmt.Errorf("cannot fetch %s: %w", m.Remote, err)
	}
	return nil
}

func (m *Mirror) fetch(ctx context.Context) error {
	lock, err := m.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := m.clearLeftovers(); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(m.gitDir, "objects", "pack")); err != nil { // among the last things that init makes
		if err := m.start(ctx, "sha1"); err != nil {
			return err
		}
	}
	err = m.pull(ctx, lock)
	// Asking first would cost every fetch a second connection.
	if err == nil || !strings.Contains(err.Error(), "algorithm") && !strings.Contains(err.Error(), "object format") {
		return err
	}
	format := m.Remote.objectFormat(ctx)
	if own, _ := m.command("rev-parse", "--show-object-format").output(ctx); format == "" || format == own {
		return err
	}
	if err := m.start(ctx, format); err != nil {
		return err
	}
	return m.pull(ctx, lock)
}

// start empties the mirror, and gives it an object format. The directory itself is the lock, and stays.
func (m *Mirror) start(ctx context.Context, format string) error {
	entries, err := os.ReadDir(m.gitDir)
	// This goes first, so that a mirror which a kill leaves half emptied is started again.
	err = cmp.Or(err, os.RemoveAll(filepath.Join(m.gitDir, "objects")))
	for _, entry := range entries {
		err = cmp.Or(err, os.RemoveAll(filepath.Join(m.gitDir, entry.Name())))
	}
	if err != nil {
		return err
	}
	return m.command("init", "--quiet", "--bare", "--template=", "--object-format="+format).run(ctx, nil)
}

func (m *Mirror) pull(ctx context.Context, lock *os.File) error {
	// Without --update-shallow, git skips the refs of a shallow remote and succeeds.
	fetch := m.command("fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow")
	fetch.config = []string{"gc.autoDetach=false", "maintenance.autoDetach=false", "core.fsync=all", "fetch.unpackLimit=1"}
	fetch.timeout, fetch.lock = fetchTimeout, lock
	// As a pattern, HEAD may match nothing, which it does when the remote's default branch does not exist.
	_, err := m.Remote.run(ctx, fetch, []string{"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD*:" + mirroredHead + "*"})
	return err
}

func (m *Mirror) lock(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(m.gitDir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(m.gitDir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errors.New("another fetch holds the mirror"))
	defer cancel()
	for {
		if err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return dir, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(50 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		dir.Close()
		return nil, err
	}
}

// clearLeftovers removes what a killed git leaves: lock files, which would stop every later fetch, and half a pack.
func (m *Mirror) clearLeftovers() error {
	return filepath.WalkDir(m.gitDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if strings.HasSuffix(path, ".lock") || strings.HasPrefix(path, filepath.Join(m.gitDir, "objects", "pack", "tmp_")) {
			return os.Remove(path)
		}
		return nil
	})
}

// Resolve finds a branch, a tag, a commit id or Head, as of the last Fetch.
func (m *Mirror) Resolve(ctx context.Context, ref string) (Revision, error) {
	if err := CheckRef(ref); err != nil {
		return Revision{}, err
	}
	revision, err := m.resolve(ctx, ref)
	if err != nil {
		return Revision{}, fmt.Errorf("cannot find %s in %s: %w", ref, m.Remote, err)
	}
	return revision, nil
}

func (m *Mirror) resolve(ctx context.Context, ref string) (Revision, error) {
	if IsWholeID(ref) {
		return m.commit(ctx, ref)
	}
	if ref == Head {
		ref = mirroredHead
	}
	text, err := m.command(append([]string{"show-ref", "--dereference", "--"}, fullNames(ref)...)...).output(ctx)
	if err != nil && !saidNo(err) {
		return Revision{}, err
	}
	refs := parseListing(text)
	name, err := refs.find(ref)
	if errors.Is(err, ErrNotFound) && isObjectID(ref) {
		return m.commit(ctx, ref)
	} else if err != nil {
		return Revision{}, err
	}
	revision, err := m.commit(ctx, refs[name])
	revision.Object = refs[name]
	if tag, ok := strings.CutPrefix(name, tagPrefix); ok {
		revision.Tag = tag
	}
	return revision, err
}
