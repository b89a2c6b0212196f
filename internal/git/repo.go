package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Repo reads a repository on this machine and never changes it.
type Repo struct {
	gitDir string
	// prefix is the directory that Archive is limited to, with a final slash; empty for the whole tree.
	prefix string
}

// Revision is a commit, and the way by which it was reached.
type Revision struct {
	Commit string
	Time   time.Time // when it was committed
	// Object is the id of an annotated tag, and otherwise Commit.
	Object string
	// Tag is set when the ref named a tag.
	Tag string
}

// OpenCheckout finds the repository that holds dir, a directory of a user's own checkout.
func OpenCheckout(ctx context.Context, dir string) (*Repo, error) {
	text, err := asUser(ctx, dir, "rev-parse", "--absolute-git-dir", "--show-prefix")
	if err != nil {
		return nil, fmt.Errorf("cannot open the git repository of %s: %w", dir, err)
	}
	gitDir, prefix, _ := strings.Cut(text, "\n")
	return &Repo{gitDir: gitDir, prefix: prefix}, nil
}

// Uncommitted reports whether the checkout that holds dir has edits or new files that no commit has.
func Uncommitted(ctx context.Context, dir string) (bool, error) {
	text, err := asUser(ctx, dir, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal")
	if err != nil {
		return false, fmt.Errorf("cannot look for uncommitted changes: %w", err)
	}
	return text != "", nil
}

// asUser runs git in dir with the user's configuration, for its word on whose repositories to trust and
// which files to ignore. Nothing else reads it.
func asUser(ctx context.Context, dir string, args ...string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return command{
		args: append([]string{"-C", absolute}, args...),
		env:  append(environment("HOME", "XDG_CONFIG_HOME", "SUDO_UID"), "GIT_CONFIG_NOSYSTEM=0"),
	}.output(ctx)
}

// Below is the repository with only one directory in its archives. That is "." for all of it.
func (r *Repo) Below(dir string) *Repo {
	below := *r
	if dir != "." {
		below.prefix += dir + "/"
	}
	return &below
}

func (r *Repo) command(args ...string) command {
	return command{args: append([]string{"--git-dir", r.gitDir}, args...)}
}

// Commit finds the commit of any revision that git understands, such as HEAD~2 or origin/main.
func (r *Repo) Commit(ctx context.Context, revision string) (Revision, error) {
	found, err := r.commit(ctx, revision)
	if errors.Is(err, ErrNotFound) && r.isShallow(ctx) {
		err = fmt.Errorf("%w in this shallow clone; fetch it, or clone the whole history", err)
	}
	if err != nil {
		return Revision{}, fmt.Errorf("cannot resolve %s: %w", revision, err)
	}
	return found, nil
}

func (r *Repo) isShallow(ctx context.Context) bool {
	answer, _ := r.command("rev-parse", "--is-shallow-repository").output(ctx) // it only adds to an answer
	return answer == "true"
}

func (r *Repo) commit(ctx context.Context, revision string) (Revision, error) {
	id, err := r.command("rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}").output(ctx)
	if saidNo(err) || err == nil && !IsWholeID(id) {
		return Revision{}, ErrNotFound
	} else if err != nil {
		return Revision{}, err
	}
	text, err := r.command("rev-list", "--timestamp", "--max-count=1", id, "--").output(ctx)
	if err != nil {
		return Revision{}, err
	}
	seconds, _, _ := strings.Cut(text, " ")
	return Revision{Commit: id, Object: id, Time: unixTime(seconds)}, nil
}

// unixTime reads a date that git has printed. Like git, it takes a damaged one for the epoch.
func unixTime(text string) time.Time {
	seconds, _ := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0).UTC()
}

// IsAncestor reports whether the commit descendant is ancestor or comes after it. A commit that the
// repository does not have, as after its history was replaced, is nobody's ancestor.
func (r *Repo) IsAncestor(ctx context.Context, ancestor, descendant string) (bool, error) {
	err := r.command("rev-parse", "--quiet", "--verify", "--end-of-options", ancestor+"^{commit}").run(ctx, nil)
	if err == nil {
		err = r.command("merge-base", "--is-ancestor", "--", ancestor, descendant).run(ctx, nil)
	}
	if err != nil && !saidNo(err) {
		return false, fmt.Errorf("cannot compare %.12s with %.12s: %w", ancestor, descendant, err)
	}
	return err == nil || r.isShallow(ctx) && r.reaches(ctx, descendant, ancestor), nil
}

// reaches looks past the marks at which a shallow remote cut its history, as earlier fetches may have
// brought what lies behind them. A commit's id vouches for its parents either way.
func (r *Repo) reaches(ctx context.Context, descendant, ancestor string) bool {
	walk := r.command("rev-list", "--parents", "--end-of-options", descendant, "--")
	walk.env = []string{"GIT_SHALLOW_FILE=" + os.DevNull}
	history, _ := walk.output(ctx) // it fails where the history really ends
	return slices.Contains(strings.Fields(history), ancestor)
}

// Tag is a tag of a commit.
type Tag struct {
	Name   string
	Commit string
	// Date is when an annotated tag was made, and otherwise when its commit was.
	Date time.Time
}

// Tags lists the tags of commits, oldest first and then by name.
func (r *Repo) Tags(ctx context.Context) ([]Tag, error) {
	text, err := r.command("for-each-ref", "--sort=refname", "--sort=creatordate",
		"--format=%(refname:strip=2) %(creatordate:unix) %(if)%(*objectname)%(then)%(*objecttype) %(*objectname)%(else)%(objecttype) %(objectname)%(end)",
		tagPrefix).output(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the tags: %w", err)
	}
	var tags []Tag
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) != 4 {
			continue
		}
		tag := Tag{Name: fields[0], Date: unixTime(fields[1]), Commit: fields[3]}
		if fields[2] == "commit" {
			tags = append(tags, tag)
		} else if nested, err := r.commit(ctx, tag.Commit); err == nil { // a tag of a tag
			tag.Commit = nested.Commit
			tags = append(tags, tag)
		}
	}
	return tags, ctx.Err()
}
