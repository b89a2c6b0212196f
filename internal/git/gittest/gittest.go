// Package gittest makes real git repositories and SSH keys for tests.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Repo is a checkout on the branch main.
type Repo struct {
	Dir string
	// Date is given to new commits and tags.
	Date string
	t    testing.TB
}

// New makes an empty repository.
func New(t testing.TB) *Repo {
	t.Helper()
	repo := &Repo{Dir: t.TempDir(), Date: "2026-01-02T03:04:05Z", t: t}
	repo.Git("init", "--quiet", "--initial-branch=main")
	return repo
}

// Git runs a command that must succeed, and returns its trimmed output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gpg.format=ssh"}, args...)...)
	cmd.Dir = r.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_DATE=" + r.Date, "GIT_COMMITTER_DATE=" + r.Date}
	return run(r.t, cmd)
}

// Write puts files in the working tree. Text that begins with #! is executable, and "-> target" is a link.
func (r *Repo) Write(files map[string]string) {
	r.t.Helper()
	for name, text := range files {
		path := filepath.Join(r.Dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		switch target, isLink := strings.CutPrefix(text, "-> "); {
		case err != nil:
		case isLink:
			err = os.Symlink(target, path)
		case strings.HasPrefix(text, "#!"):
			err = os.WriteFile(path, []byte(text), 0o755)
		default:
			err = os.WriteFile(path, []byte(text), 0o644)
		}
		if err != nil {
			r.t.Fatal(err)
		}
	}
}

// Commit writes files, commits the working tree and returns the commit's id.
func (r *Repo) Commit(files map[string]string) string {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=change")
	return r.Git("rev-parse", "HEAD")
}

// Key is an SSH key pair.
type Key struct {
	Path            string
	Private, Public string
}

// NewKey makes an Ed25519 key with ssh-keygen.
func NewKey(t testing.TB) Key {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	run(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", path))
	private, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return Key{Path: path, Private: string(private), Public: run(t, exec.Command("ssh-keygen", "-y", "-f", path))}
}

// Signer is the key's line in an allowed signers file.
func (k Key) Signer() string { return "test@example.com " + k.Public + "\n" }

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}
