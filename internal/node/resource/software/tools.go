package software

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	lockPatience       = 10 * time.Minute
	lockAttempts       = 5
	lockPoll           = 250 * time.Millisecond
	transactionTimeout = time.Hour
	// maxListing leaves room for a list of every installed package.
	maxListing = 16 << 20
)

// lockComplaints are what the tools say when another process took a lock just before them.
var lockComplaints = []string{
	"Could not get lock", "lock was locked by", "Failed to obtain rpm transaction lock",
	"Unable to lock database: Resource temporarily", "Unable to lock database: temporary",
}

// quietEnvironment keeps maintainer scripts and apt's hooks from asking questions or restarting services of their own accord.
var quietEnvironment = []string{
	"DEBIAN_FRONTEND=noninteractive", "UCF_FORCE_CONFFOLD=1", "APT_LISTCHANGES_FRONTEND=none", "APT_LISTBUGS_FRONTEND=none", "NEEDRESTART_MODE=l",
}

// tools runs a package manager's programs during one pass. Under a root that is not live, they are the root's own.
type tools struct {
	*resource.Env
	family *family
}

// ask runs a program that changes nothing, and returns its standard output even if it fails.
func (t *tools) ask(ctx context.Context, args ...string) (string, error) {
	output, err := t.Host.Run(ctx, host.Command{Args: args, MaxOutput: maxListing})
	return string(output.Stdout), err
}

// fetch runs a program that takes the manager's locks, and that a stop signal may end.
func (t *tools) fetch(ctx context.Context, args ...string) (host.Output, error) {
	return t.whenIdle(ctx, host.Command{Args: args, Env: quietEnvironment, Timeout: transactionTimeout})
}

// commit runs a program that must not be cut short once it has started.
func (t *tools) commit(ctx context.Context, args ...string) (host.Output, error) {
	defer t.Host.Forget()
	command := host.Command{Args: args, Env: quietEnvironment, Timeout: transactionTimeout, MaxOutput: maxListing, Finish: true}
	if !t.Host.Live() {
		command.Env = append(slices.Clone(command.Env), "SYSTEMD_OFFLINE=1")
	} else if os.Getenv("INVOCATION_ID") != "" && t.Host.Privileged() && t.Host.Exists("/run/systemd/system") {
		// Kedge runs as a service, and systemd kills all of a service's processes when it stops.
		command.Args = append([]string{"systemd-run", "--scope", "--quiet", "--collect", "--description=Kedge package transaction", "--"}, args...)
	}
	output, err := t.whenIdle(ctx, command)
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		exit.Program = args[0]
	}
	return output, err
}

func (t *tools) whenIdle(ctx context.Context, command host.Command) (output host.Output, err error) {
	for range lockAttempts {
		if err := t.awaitIdle(ctx); err != nil {
			return host.Output{}, err
		}
		output, err = t.Host.Run(ctx, command)
		if err == nil || !slices.ContainsFunc(lockComplaints, func(text string) bool { return bytes.Contains(output.Stderr, []byte(text)) }) {
			break
		}
	}
	return output, err
}

// awaitIdle never breaks a lock or ends its holder.
func (t *tools) awaitIdle(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lockPatience, fmt.Errorf("it has not finished in %s", lockPatience))
	defer cancel()
	for holder := Busy(t.Host); holder != ""; holder = Busy(t.Host) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("cannot wait any longer for %s, which holds the package lock: %w", holder, context.Cause(ctx))
		case <-time.After(lockPoll):
			t.Host.Forget()
		}
	}
	return nil
}

// read returns a file's text. A missing file is empty.
func (t *tools) read(path string) (string, error) {
	data, err := t.Host.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// linesAfter returns what follows the prefix, in each line of text that has it.
func linesAfter(text, prefix string) (rests []string) {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, prefix); found {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

// field returns what follows the prefix in the first line that has it, or "".
func field(text, prefix string) string {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, prefix); found {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}
