package service

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"kedge/internal/node/host"
)

const (
	openRCScripts = "/etc/init.d"
	openRCLevels  = "/etc/runlevels"
	openRCState   = "/run/openrc"
)

// bootLevels are the runlevels that a machine passes through by itself. Debian calls the last one "off".
var bootLevels = []string{"sysinit", "boot", "default", "shutdown", "off"}

// offersReload finds the command in a script's description, or in the usage that a SysV script prints instead.
var offersReload = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\* reload: |[{|]reload[|}]`)
})

// openRC reads OpenRC's own records, which takes no process, and leaves starting and stopping to rc-service.
type openRC struct {
	host *host.Host
	// turn keeps two scripts from racing for a service that both depend on.
	turn sync.Mutex
}

func openRCRuns(h *host.Host) bool { return h.Live() && h.Exists(openRCState+"/softlevel") }

func (*openRC) name() string { return "openrc" }

func (o *openRC) resolve(service string) (string, bool) { return service, true }

func (o *openRC) enablement(_ context.Context, service string) (enablement, error) {
	installed := o.host.Exists(path.Join(openRCScripts, service))
	links, _ := o.links(service)
	switch linked := len(links) > 0; {
	case installed && linked:
		return enabled, nil
	case installed:
		return disabled, nil
	case linked:
		return orphaned, nil
	}
	return "", errNoService
}

func (o *openRC) links(service string) (links []string, target string) {
	for _, level := range bootLevels {
		link := path.Join(openRCLevels, level, service)
		if info, _ := o.host.Lstat(link); info.Exists() {
			links = append(links, link)
		}
	}
	return links, path.Join(openRCScripts, service)
}

// A script has no companions or conditions, and starts no others.
func (*openRC) companions(string) []string               { return nil }
func (*openRC) obstacle(context.Context, string) string  { return "" }
func (*openRC) started(context.Context, string) []string { return nil }

func (o *openRC) setEnabled(_ context.Context, service string, on bool, _ func(string) bool) (err error) {
	if on {
		return o.host.Symlink(path.Join(openRCLevels, "default", service), path.Join(openRCScripts, service), host.Attrs{})
	}
	for _, level := range bootLevels {
		err = cmp.Or(err, o.host.Remove(path.Join(openRCLevels, level, service)))
	}
	return err
}

func (o *openRC) marked(state, service string) bool {
	info, _ := o.host.Lstat(path.Join(openRCState, state, service))
	return info.Exists()
}

func (o *openRC) status(_ context.Context, service string) (status, error) {
	now, _ := o.inspect(service)
	if now.phase.atRest() && now.orphan == 0 && !o.host.Exists(path.Join(openRCScripts, service)) {
		return now, errNoService
	}
	return now, nil
}

// inspect also returns the processes of a running service.
func (o *openRC) inspect(service string) (status, []int) {
	switch {
	case o.marked("stopping", service):
		return status{phase: stopping}, nil
	case o.marked("starting", service):
		return status{phase: starting}, nil
	case o.marked("inactive", service):
		return status{phase: running, hollow: true}, nil
	case o.marked("started", service):
		now, pids := daemonsOf(o.host, service)
		if now == crashed {
			return status{phase: now, orphan: orphanOf(o.host, service)}, nil
		}
		return status{phase: now, hollow: len(pids) == 0}, pids
	case o.marked("failed", service):
		return status{phase: crashed}, nil
	}
	return status{phase: stopped}, nil
}

func (o *openRC) caveat(_ context.Context, service string, now status, _ verb) string {
	if now.hollow && o.marked("inactive", service) {
		return "it is inactive until what it waits for is there"
	}
	return ""
}

// refresh has OpenRC bring its cache of dependencies up to date, which any question about them does.
// A script itself is read whenever it runs.
func (o *openRC) refresh(ctx context.Context, services []string, _ bool) error {
	if i := slices.IndexFunc(services, func(name string) bool { return o.host.Exists(path.Join(openRCScripts, name)) }); i >= 0 {
		_, _ = o.host.Run(ctx, host.Command{Args: []string{"rc-service", services[i], "ineed"}}) // a broken script fails its own job
	}
	return nil
}

func (o *openRC) perform(ctx context.Context, service string, do verb) error {
	o.turn.Lock()
	defer o.turn.Unlock()
	run := func(args ...string) (host.Output, error) {
		// Killed halfway, a script would leave its service neither stopped nor started.
		return o.host.Run(ctx, host.Command{Args: append([]string{"rc-service"}, args...), Timeout: jobLimit, Finish: true})
	}
	now, err := o.awaitOthers(ctx, service)
	if err != nil {
		return err
	}
	if now.orphan != 0 {
		if err := endProcess(ctx, o.host, now.orphan); err != nil {
			return err
		}
	}
	if script := path.Join(openRCScripts, service); !o.host.Exists(script) {
		return fmt.Errorf("its script %s is missing; put that back, or end its processes by hand", script)
	}
	if now.orphan != 0 && do != stop {
		do = start
	}
	if now.orphan != 0 || do == start && (now.phase == crashed || now.phase == respawning) {
		// OpenRC will not start what it has on record as started, and may fail to stop what is dead.
		_, _ = run("--nodeps", service, "stop")
		if _, err := run(service, "zap"); err != nil || do == stop {
			return err
		}
	}
	// Some versions of OpenRC let the reload of a script that has none succeed.
	if do == reload {
		if commands, _ := run(service, "describe"); !offersReload().Match(slices.Concat(commands.Stdout, commands.Stderr)) {
			do = restart
		}
	}
	// rc-service fails for a service that has started and waits for something, which counts as running.
	if _, err = run(service, string(do)); do != stop && do != reload && o.marked("inactive", service) {
		return nil
	}
	return err
}

// awaitOthers lets a start or stop that is under way end, as at boot. OpenRC would refuse a second one.
func (o *openRC) awaitOthers(ctx context.Context, service string) (status, error) {
	for {
		now, _ := o.inspect(service)
		if now.phase != starting && now.phase != stopping {
			return now, nil
		}
		select {
		case <-ctx.Done():
			return now, fmt.Errorf("it is still %s: %w", now.phase, context.Cause(ctx))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (o *openRC) holdsKedge(_ context.Context, service string) bool {
	_, pids := o.inspect(service)
	return slices.Contains(pids, os.Getpid())
}

func (o *openRC) own(ctx context.Context) (string, error) {
	names, err := o.host.List(openRCState + "/started")
	if i := slices.IndexFunc(names, func(name string) bool { return o.holdsKedge(ctx, name) }); i >= 0 {
		return names[i], nil
	}
	return "", cmp.Or(err, errNoService)
}

func (o *openRC) forget(_ context.Context, service string) {
	_ = o.host.Remove(path.Join(openRCState, "failed", service)) // the mark only words a status
}

func (o *openRC) queue(ctx context.Context, service string, do verb) error {
	// A restart that has stopped the service must not leave it down for want of a dependency.
	const script = `{ rc-service "$1" "$2" || { [ "$2" = restart ] && rc-service --nodeps "$1" start; }; } >/dev/null 2>&1 &`
	_, err := o.host.Run(ctx, host.Command{Args: []string{"sh", "-c", script, "sh", service, string(do)}})
	return err
}

func (o *openRC) incarnation(_ context.Context, service string) (string, error) {
	_, pids := o.inspect(service)
	return fmt.Sprint(pids), nil
}

// lastWords has none to give, as OpenRC keeps no log of a service.
func (*openRC) lastWords(context.Context, string, int64) string { return "" }

func (*openRC) close() {}
