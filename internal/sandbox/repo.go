package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Repo is an operator's git repository.
type Repo struct {
	Dir string
	// Date is given to new commits and tags. Empty means now.
	Date string
}

// NewRepo makes an empty repository on the branch main.
func NewRepo(ctx context.Context, dir string) (Repo, error) {
	repo := Repo{Dir: dir}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return repo, err
	}
	_, err := repo.Git(ctx, "init", "--initial-branch=main")
	return repo, err
}

// Git runs git in the repository, free of this user's configuration, and returns what it printed.
func (r Repo) Git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.Dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_DATE=" + r.Date, "GIT_COMMITTER_DATE=" + r.Date,
		"GIT_AUTHOR_NAME=Kedge", "GIT_AUTHOR_EMAIL=kedge@example.com", "GIT_COMMITTER_NAME=Kedge", "GIT_COMMITTER_EMAIL=kedge@example.com",
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("cannot run git %s: %w: %s", args[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// Tag commits exactly the files of tree, and tags the commit.
func (r Repo) Tag(ctx context.Context, name string, tree fs.FS) error {
	entries, err := os.ReadDir(r.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == ".git" {
			continue
		}
		if err := os.RemoveAll(filepath.Join(r.Dir, entry.Name())); err != nil {
			return err
		}
	}
	if err := os.CopyFS(r.Dir, tree); err != nil {
		return err
	}
	return r.TagWorkTree(ctx, name)
}

// TagWorkTree commits the files as they are, and tags the commit.
func (r Repo) TagWorkTree(ctx context.Context, name string) error {
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--allow-empty", "--message", name}, {"tag", "--force", name}} {
		if _, err := r.Git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
