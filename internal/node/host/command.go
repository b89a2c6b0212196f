package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	defaultTimeout = 5 * time.Minute
	defaultOutput  = 1 << 20
)

// ErrNoProgram means that a command's program is not there to run.
var ErrNoProgram = errors.New("no such program")

// Command is a child process. It gets a fixed environment (C locale, a standard PATH, Kedge's own
// proxy settings) and a process group of its own, which is killed when its time is up.
type Command struct {
	// Args starts with the program: a path, or a name on the standard PATH.
	Args []string
	// Env adds to the environment, or overrides it, as NAME=value.
	Env []string
	// Dir is the working directory, / by default.
	Dir string
	// DirMayBeGone lets an empty directory stand in for a Dir that is not there.
	DirMayBeGone bool
	// User is the name of the user to run as, with that user's groups and home.
	User string
	// Stdin is all of the input.
	Stdin []byte
	// Timeout is five minutes by default.
	Timeout time.Duration
	// MaxOutput is how much of each stream is kept, 1 MiB by default.
	MaxOutput int
	// Flooded, if set, is called when the standard output passes MaxOutput.
	Flooded func()
	// Finish lets the command run on when ctx is cancelled, as a package transaction must.
	// It still does not start after that, and Timeout still holds.
	Finish bool
	// Outside runs the running machine's program, for tools that take the root as an argument.
	// Otherwise a root that is not live is entered with chroot, which takes privilege.
	Outside bool
	// ReadOnly has the kernel refuse the command's writes to files. Without Landlock it does not start.
	ReadOnly bool
	// Note is a real path at which the process is noted while it runs, for FindOrphan.
	Note string
	// Verbose has an error show the end of both streams, also after a timeout.
	Verbose bool
}

// ExitError means that a command ran to its end, with a status other than 0.
type ExitError struct {
	Program string
	Output
	verbose bool
}

func (e *ExitError) Error() string {
	tail := e.Tail()
	if e.verbose {
		tail = e.Tails()
	}
	return strings.TrimSuffix(fmt.Sprintf("%s exited with status %d: %s", e.Program, e.Code, tail), ": ")
}

// Run runs a command to its end. A status other than 0 is an *ExitError, and the output is valid
// with any error. No error quotes the arguments.
func (h *Host) Run(ctx context.Context, command Command) (Output, error) {
	name := command.Args[0]
	if ctx.Err() != nil {
		return Output{Code: -1}, failure("run", name, context.Cause(ctx))
	}
	if command.Finish {
		ctx = context.WithoutCancel(ctx)
	}
	timeout := cmp.Or(command.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it timed out after %s", timeout))
	defer cancel()
	if command.DirMayBeGone && h.lacksDir(command) {
		empty, err := h.emptyDir()
		if err != nil {
			return Output{Code: -1}, failure("run", name, fmt.Errorf("%w, and %w", noDir(command), err))
		}
		defer h.Witnessed(nil).RemoveAll(empty) //nolint:errcheck // it is in /tmp, and the command's result stands
		command.Dir = empty
	}
	cmd, err := h.prepare(ctx, command)
	if err != nil {
		return Output{Code: -1}, failure("run", name, err)
	}
	limit := cmp.Or(command.MaxOutput, defaultOutput)
	stdout, stderr := capped{room: limit, filled: command.Flooded}, capped{room: limit}
	var streams pipes
	if err = streams.connect(cmd, command.Stdin, &stdout, &stderr); err == nil {
		err = execute(ctx, cmd, command)
	}
	streams.close()
	code := cmd.ProcessState.ExitCode()
	output := Output{Stdout: stdout.lines(code != 0), Stderr: stderr.lines(code != 0), Code: code, Truncated: stdout.full || stderr.full}
	switch {
	case output.Code == 0:
		return output, nil
	case output.Code > 0:
		return output, &ExitError{Program: name, Output: output, verbose: command.Verbose}
	}
	if err = cmp.Or(context.Cause(ctx), err); command.Verbose && output.Tails() != "" {
		err = fmt.Errorf("%w: %s", err, output.Tails())
	}
	return output, failure("run", name, err)
}

func execute(ctx context.Context, cmd *exec.Cmd, command Command) error {
	start := (*exec.Cmd).Start
	if command.ReadOnly {
		start = startReadOnly
	}
	if err := start(cmd); err != nil {
		return err
	}
	if command.Note != "" {
		noteRunning(ctx, command.Note, cmd.Process.Pid)
		defer os.Remove(command.Note)
	}
	return cmd.Wait()
}

func (h *Host) lacksDir(command Command) bool {
	if command.Dir == "" || command.Outside {
		return false
	}
	info, err := h.Stat(command.Dir)
	return err == nil && !info.IsDir()
}

func noDir(command Command) error {
	return fmt.Errorf("its working directory %s does not exist", command.Dir)
}

// emptyDir is one that every user can enter. The root directory would not do: test -d bin succeeds there.
func (h *Host) emptyDir() (string, error) {
	if !h.Exists("/tmp") {
		return "", errors.New("neither does /tmp")
	}
	name := "/tmp/kedge-" + rand.Text()
	return name, h.Witnessed(nil).Mkdir(name, Attrs{})
}

func (h *Host) prepare(ctx context.Context, command Command) (*exec.Cmd, error) {
	program, found := h.locate(command)
	if !found {
		return nil, ErrNoProgram
	}
	// Starting it would blame the program for this.
	if h.lacksDir(command) {
		return nil, noDir(command)
	}
	cmd := exec.CommandContext(ctx, program, command.Args[1:]...)
	cmd.Args[0], cmd.Dir = command.Args[0], cmp.Or(command.Dir, "/")
	// A session of its own also takes away the terminal, so nothing can stop to ask a question there.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if !command.Outside && !h.Live() {
		cmd.SysProcAttr.Chroot = h.root
	}
	cmd.Env = h.environment()
	if command.User != "" {
		if err := h.impersonate(ctx, cmd, command.User); err != nil {
			return nil, err
		}
	}
	cmd.Env = append(cmd.Env, command.Env...)
	return cmd, nil
}

func (h *Host) environment() []string {
	env := []string{"PATH=" + searchPath, "LC_ALL=C"}
	inherited := []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
	if h.Privileged() {
		env = append(env, "HOME=/root", "USER=root", "LOGNAME=root")
	} else {
		inherited = append(inherited, "HOME", "USER", "LOGNAME")
	}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (h *Host) impersonate(ctx context.Context, cmd *exec.Cmd, name string) error {
	user, err := h.User(ctx, name)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, "HOME="+user.Home, "USER="+user.Name, "LOGNAME="+user.Name)
	if user.ID == h.self {
		return nil
	}
	// id knows the groups that a directory service grants, too.
	output, err := h.Run(ctx, Command{Args: []string{"id", "-G", "--", user.Name}})
	if err != nil {
		return err
	}
	credential := &syscall.Credential{Uid: uint32(user.ID), Gid: uint32(user.GID)}
	for field := range strings.FieldsSeq(string(output.Stdout)) {
		gid, err := strconv.ParseUint(field, 10, 32)
		if err != nil {
			return fmt.Errorf("cannot read the groups of %s: %w", name, err)
		}
		credential.Groups = append(credential.Groups, uint32(gid))
	}
	cmd.SysProcAttr.Credential = credential
	return nil
}
