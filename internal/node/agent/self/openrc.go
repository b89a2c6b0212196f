package self

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"kedge/internal/node/host"
)

type openRC struct {
	host *host.Host
	name string
}

// ownScript is empty unless supervise-daemon has started this process. Others may inherit the variable.
func ownScript(h *host.Host) string {
	if !isSupervisor(h, os.Getppid()) {
		return ""
	}
	return os.Getenv("RC_SVCNAME")
}

func isSupervisor(h *host.Host, pid int) bool {
	name, _ := h.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return strings.HasPrefix(string(name), "supervise-daemo") // the kernel cuts the name short
}

func (o openRC) defines(path string) bool {
	return path == "/etc/init.d/"+o.name || path == "/etc/conf.d/"+o.name
}

func (o openRC) AtRest(context.Context) bool { return !o.host.Exists("/run/openrc/started/" + o.name) }

// LastWords has none to give, as OpenRC keeps no log of a service.
func (openRC) LastWords(context.Context) string { return "" }

// Stop kills a supervisor that does not end. One whose program dies at once can miss that, and then waits for it.
func (o openRC) Stop(ctx context.Context) error {
	_, err := run(ctx, o.host, "rc-service", "--nodeps", o.name, "stop")
	if err != nil {
		text, _ := o.host.ReadFile("/run/supervise-" + o.name + ".pid") // without it, none is running
		if pid, _ := strconv.Atoi(strings.TrimSpace(string(text))); isSupervisor(o.host, pid) {
			err = errors.Join(err, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	return err
}

func (o openRC) Restart(ctx context.Context) error {
	if o.Stop(ctx) != nil {
		// OpenRC will not start what it has on record as started. The start shows whether this has helped.
		_, _ = run(ctx, o.host, "rc-service", o.name, "zap")
	}
	_, err := run(ctx, o.host, "rc-service", "--nodeps", o.name, "start")
	return err
}

// launchGuard relies on the session of its own that every command gets.
func (o openRC) launchGuard(ctx context.Context, args []string) error {
	const script = `log=$1; shift; umask 077; "$@" </dev/null >>"$log" 2>&1 &`
	_, err := run(ctx, o.host, append([]string{"sh", "-c", script, "sh", "/var/log/" + o.name + ".log"}, args...)...)
	return err
}

func (openRC) removeGuard(context.Context) error { return nil }
