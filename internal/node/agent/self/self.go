// Package self is the agent's own service in systemd or OpenRC, and the guard that runs beside it.
package self

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
)

// GuardCommand is the subcommand that a guard runs, with --state.
const GuardCommand = "guard"

const (
	runningProgram = "/proc/self/exe"
	// spareProgram is the guard's program where the state directory is mounted noexec.
	spareProgram = "/usr/libexec/kedge-guard"
	// commandLimit bounds a request to the init system.
	commandLimit = 30 * time.Second
)

var proxyVariables = []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}

// initSystem acts on one service.
type initSystem interface {
	AtRest(ctx context.Context) bool
	LastWords(ctx context.Context) string
	Stop(ctx context.Context) error
	Restart(ctx context.Context) error

	// defines reports whether path is a part of the service's definition.
	defines(path string) bool
	// launchGuard runs a command outside the service.
	launchGuard(ctx context.Context, args []string) error
	removeGuard(ctx context.Context) error
}

// Service implements agent.Service.
type Service struct {
	initSystem
	host  *host.Host
	dir   *host.State
	order state.GuardOrder
	// program is the path by which this process was started, and started is what was there then.
	program string
	started os.FileInfo
	// environment has the patterns of the files that its variables come from.
	environment []string
}

// Find returns the service whose main process this is, or nil. Of order it sets Service and Env.
func Find(ctx context.Context, h *host.Host, dir *host.State, order state.GuardOrder) *Service {
	if !h.Live() || !h.Privileged() {
		return nil
	}
	if order.Service = cmp.Or(ownUnit(ctx, h), ownScript(h)); order.Service == "" {
		return nil
	}
	for _, name := range proxyVariables {
		if value, set := os.LookupEnv(name); set {
			order.Env = append(order.Env, name+"="+value)
		}
	}
	service := Named(h, dir, order)
	// Without these, a new program is guarded only if the work restarts the service by name.
	service.program, _ = exec.LookPath(os.Args[0])
	service.started, _ = os.Stat(service.program)
	if unit, is := service.initSystem.(systemd); is {
		service.environment = unit.environmentFiles(ctx)
	}
	return service
}

// Named returns the service that a guard is to watch.
func Named(h *host.Host, dir *host.State, order state.GuardOrder) *Service {
	service := &Service{initSystem: openRC{host: h, name: order.Service}, host: h, dir: dir, order: order}
	if h.Exists(systemdRuns) {
		service.initSystem = systemd{host: h, unit: order.Service}
	}
	return service
}

// Changed implements agent.Service.
func (s *Service) Changed(paths []string) bool {
	if slices.Contains(paths, host.SettingsFile) || slices.ContainsFunc(paths, s.defines) || slices.ContainsFunc(paths, s.setsVariables) {
		return true
	}
	next, err := os.Stat(s.program)
	return s.started != nil && (err != nil || !os.SameFile(s.started, next))
}

func (s *Service) setsVariables(name string) bool {
	return slices.ContainsFunc(s.environment, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name) // systemd has read nothing by a bad pattern
		return matches
	})
}

// StartGuard implements agent.Service.
func (s *Service) StartGuard(ctx context.Context) error {
	store := state.In(s.dir)
	// An earlier guard sees within a second that it is not needed, and removes these very files.
	for deadline := time.Now().Add(commandLimit); store.GuardClaimed(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("an earlier guard is still running")
		}
	}
	if err := store.SaveGuardOrder(s.order); err != nil {
		return err
	}
	program := store.GuardProgramPath()
	if forbidsPrograms(filepath.Dir(program)) {
		program = spareProgram
	}
	if err := s.keepProgram(program); err != nil {
		return fmt.Errorf("cannot keep this program: %w", err)
	}
	return s.launchGuard(ctx, []string{program, GuardCommand, "--state", s.dir.Path()})
}

// keepProgram copies, since the running program may have no name left to link to.
func (s *Service) keepProgram(path string) error {
	running, err := os.Open(runningProgram)
	if err != nil {
		return err
	}
	defer running.Close()
	staged, err := s.host.Stage(path, running, host.Attrs{NewMode: 0o700})
	if err != nil {
		return err
	}
	return cmp.Or(s.host.Commit(staged), s.host.Sync())
}

// RemoveGuard removes all that StartGuard has set up. A guard that runs goes on to its end.
func (s *Service) RemoveGuard(ctx context.Context) error {
	return errors.Join(s.removeGuard(ctx), s.host.Remove(spareProgram), state.In(s.dir).RemoveGuard())
}

func run(ctx context.Context, h *host.Host, args ...string) (string, error) {
	output, err := h.Run(ctx, host.Command{Args: args, Timeout: commandLimit})
	return strings.TrimSpace(string(output.Stdout)), err
}

func forbidsPrograms(dir string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(dir, &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0
}
