package git

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// Export fetches one commit, and passes each entry of its tree to visit, whatever export-ignore says.
// external is asked in place of visit about what the commit does not hold; see OnExternal. All that Export
// writes of the repository and its credentials lies below dir, until it returns.
func (r Remote) Export(ctx context.Context, commit, dir string, external OnExternal, visit func(*tar.Header, io.Reader) error) error {
	gitDir, err := os.MkdirTemp(dir, "git-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(gitDir)
	m := NewMirror(gitDir, r)
	if err := m.fetchCommit(ctx, commit); err != nil {
		return fmt.Errorf("cannot fetch %.12s from %s: %w", commit, r, err)
	}
	if _, err := m.archive(ctx, commit, reading{attributes: "-export-subst -export-ignore", external: external, visit: visit}); err != nil {
		return fmt.Errorf("cannot check out %.12s: %w", commit, err)
	}
	return nil
}

// needHistory is how git says that a server cannot send one commit alone.
var needHistory = []string{"unadvertised object", "does not support shallow"}

// fetchCommit fills a new mirror with a commit, and with its history only if the server has no other way.
func (m *Mirror) fetchCommit(ctx context.Context, commit string) error {
	if !IsWholeID(commit) {
		return errNotWhole
	}
	if err := m.start(ctx, formatOf(commit)); err != nil {
		return err
	}
	fetch := m.command("fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
	fetch.config = []string{"gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1"}
	fetch.timeout, fetch.scratch = fetchTimeout, m.gitDir
	_, err := m.Remote.run(ctx, fetch, []string{commit})
	says := func(words string) bool { return err != nil && strings.Contains(err.Error(), words) }
	if slices.ContainsFunc(needHistory, says) {
		err = m.pull(ctx, nil)
	}
	if says("not our ref") {
		return errNoCommit
	} else if err != nil {
		return err
	}
	if _, err = m.commit(ctx, commit); errors.Is(err, ErrNotFound) {
		return errNoCommit
	}
	return err
}

var errNoCommit = errors.New("it has no such commit; was that pushed?")
