package host

import (
	"bytes"
	"cmp"
	"context"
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
	// pipeGrace is how long a background child may hold the output open after the command has ended.
	pipeGrace = time.Second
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
	// User is the name of the user to run as, with that user's groups and home.
	User string
	// Stdin is all of the input.
	Stdin []byte
	// Timeout is five minutes by default.
	Timeout time.Duration
	// MaxOutput is how much of each stream is kept, 1 MiB by default.
	MaxOutput int
	// Finish lets the command run on when ctx is cancelled, as a package transaction must.
	// It still does not start after that, and Timeout still holds.
	Finish bool
	// Outside runs the running machine's program, for tools that take the root as an argument.
	// Otherwise a root that is not live is entered with chroot, which takes privilege.
	Outside bool
	// ReadOnly has the kernel refuse the command's writes to files. Without Landlock it does not start.
	ReadOnly bool
}

// Output is what a command left behind.
type Output struct {
	Stdout, Stderr []byte
	// Code is the exit status, or -1 when the command did not start or was killed.
	Code int
	// Truncated means that a stream passed MaxOutput, and its last lines were dropped.
	Truncated bool
}

// Tail is the last few whole lines of the errors, or else of the output.
func (o Output) Tail() string {
	const most = 10
	lines := strings.Split(cmp.Or(string(bytes.TrimSpace(o.Stderr)), string(bytes.TrimSpace(o.Stdout))), "\n")
	// apt runs dpkg on a terminal of its own, which ends each line with a carriage return.
	return strings.ReplaceAll(strings.Join(lines[max(len(lines)-most, 0):], "\n"), "\r\n", "\n")
}

// ExitError means that a command ran to its end, with a status other than 0.
type ExitError struct {
	Program string
	Output
}

func (e *ExitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s exited with status %d: %s", e.Program, e.Code, e.Tail()), ": ")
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
	cmd, err := h.prepare(ctx, command)
	if err != nil {
		return Output{Code: -1}, failure("run", name, err)
	}
	limit := cmp.Or(command.MaxOutput, defaultOutput)
	stdout, stderr := capped{room: limit}, capped{room: limit}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if command.ReadOnly {
		err = runReadOnly(cmd)
	} else {
		err = cmd.Run()
	}
	output := Output{Stdout: stdout.lines(), Stderr: stderr.lines(), Code: cmd.ProcessState.ExitCode(), Truncated: stdout.full || stderr.full}
	switch {
	case output.Code == 0:
		return output, nil
	case output.Code > 0:
		return output, &ExitError{Program: name, Output: output}
	}
	return output, failure("run", name, cmp.Or(context.Cause(ctx), err))
}

func (h *Host) prepare(ctx context.Context, command Command) (*exec.Cmd, error) {
	program, found := h.locate(command)
	if !found {
		return nil, ErrNoProgram
	}
	// Starting it would blame the program for this.
	if command.Dir != "" && !command.Outside {
		if info, err := h.Stat(command.Dir); err == nil && !info.IsDir() {
			return nil, fmt.Errorf("its working directory %s does not exist", command.Dir)
		}
	}
	cmd := exec.CommandContext(ctx, program, command.Args[1:]...)
	cmd.Args[0], cmd.Dir, cmd.WaitDelay = command.Args[0], cmp.Or(command.Dir, "/"), pipeGrace
	// A session of its own also takes away the terminal, so nothing can stop to ask a question there.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if command.Stdin != nil {
		cmd.Stdin = bytes.NewReader(command.Stdin)
	}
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
	env := []string{"PATH=" + searchPath, "LC_ALL=C", "HOME=/root"}
	inherited := []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
	if !h.Privileged() {
		inherited = append(inherited, "HOME")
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

// capped keeps the start of a stream and swallows the rest.
type capped struct {
	data []byte
	room int
	full bool
}

func (c *capped) Write(p []byte) (int, error) {
	n := min(len(p), c.room-len(c.data))
	c.data, c.full = append(c.data, p[:n]...), c.full || n < len(p)
	return len(p), nil
}

// lines drops a line that was cut, since half of a secret would escape redaction.
func (c *capped) lines() []byte {
	if c.full {
		return c.data[:bytes.LastIndexByte(c.data, '\n')+1]
	}
	return c.data
}
