// Package git runs the git command, cut off from the host's configuration and hooks and under time limits.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"kedge/internal/values"
)

// Time limits. A caller's context may set shorter ones.
const (
	commandTimeout = 2 * time.Minute
	fetchTimeout   = 15 * time.Minute
)

const maxStderr = 16 << 10

// inherited is all that git sees of our environment: how to find programs and reach the network.
var inherited = []string{
	"PATH", "TMPDIR", "SSH_AUTH_SOCK", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
}

var (
	isolation = []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_NO_REPLACE_OBJECTS=1", "GIT_LITERAL_PATHSPECS=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=file:git:http:https:ssh", "LC_ALL=C",
	}
	baseConfig = []string{"core.hooksPath=" + os.DevNull, "core.fsmonitor=false"}
)

// command is one run of git.
type command struct {
	args    []string
	config  []string // key=value, visible in the process list
	env     []string
	timeout time.Duration // commandTimeout when zero
	secrets *values.Redactor
	// scratch is where the files of credentials go, if not to the temporary directory.
	scratch string
	// lock stays held for as long as git lives, even if this process dies first.
	lock *os.File
}

// failure is git's refusal, as opposed to a time limit or a missing program.
type failure struct {
	code    int
	message string
}

func (f *failure) Error() string {
	return cmp.Or(f.message, fmt.Sprintf("git exited with status %d", f.code))
}

// saidNo reports whether git answered a question with "no", which is status 1.
func saidNo(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.code == 1
}

// output runs the command and returns what it printed, less the last newline.
func (c command) output(ctx context.Context) (string, error) {
	var stdout strings.Builder
	err := c.run(ctx, &stdout)
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

func (c command) run(ctx context.Context, stdout io.Writer) error {
	limit := cmp.Or(c.timeout, commandTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("git did not finish within %s", limit))
	defer cancel()

	var args []string
	for _, setting := range slices.Concat(baseConfig, c.config) {
		args = append(args, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, "git", append(args, c.args...)...)
	cmd.Dir = "/"
	cmd.Env = slices.Concat(environment(inherited...), isolation, c.env)
	var stderr head
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	if c.lock != nil {
		cmd.ExtraFiles = []*os.File{c.lock}
	}
	// Its own session has no terminal to prompt on, and lets one signal reach ssh and the other helpers.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second

	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &failure{exit.ExitCode(), oneLine(c.secrets.String(stderr.kept.String()))}
	}
	return err
}

func environment(names ...string) []string {
	var env []string
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// oneLine joins git's complaints and drops the advice that follows them.
func oneLine(stderr string) string {
	stderr, _, _ = strings.Cut(stderr, "fatal: Could not read from remote repository.")
	var lines []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.Trim(line, "@ \t\r\n"), "fatal: "), "error: ")
		if line != "" && !strings.HasPrefix(line, "hint:") {
			lines = append(lines, line)
		}
	}
	return fmt.Sprintf("%.1000s", strings.Join(lines, "; "))
}

// head keeps the start of a stream.
type head struct{ kept bytes.Buffer }

func (h *head) Write(data []byte) (int, error) {
	h.kept.Write(data[:min(len(data), maxStderr-h.kept.Len())])
	return len(data), nil
}
