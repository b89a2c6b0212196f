package agent

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"kedge/internal/node/agent/watch"
	"kedge/internal/node/engine"
	"kedge/internal/node/resource/service"
	"kedge/internal/protocol"
)

const (
	// pauseKey stands for the file of local pauses among the watched paths. No resource has this name.
	pauseKey = "pause"
	// writerGrace is how long a file that is still open may be left to its writer.
	writerGrace = 50 * time.Millisecond
)

// watches turn events on the machine into hints in the inbox.
type watches struct {
	// program is the current work, loaded. It is nil unless drift from it should be looked for.
	program engine.Program
	// files is nil when nothing is watched.
	files *watch.Watcher
	// services maps each watched service to its resources.
	services     map[string][]string
	stopServices func()
}

func (a *agent) startWatches() {
	a.watches.stopServices = func() {}
	if a.NoWatch {
		return
	}
	var err error
	if a.watches.files, err = watch.New(a.pathsChanged); err != nil {
		a.Log.Error("leaving drift to the timed passes", "error", err)
	}
	a.follow(nil)
}

func (w *watches) close() {
	w.stopServices()
	if w.files != nil {
		w.files.Close()
	}
}

// pathsChanged runs on the watcher's goroutine.
func (s *shared) pathsChanged(hints watch.Hints) {
	now := time.Now()
	for ref, complete := range hints {
		switch {
		case ref == pauseKey:
			if pauses, _ := s.store.LocalPauses(now); pauses.Machine != nil { // the loop deals with an error
				s.inbox.pausePass()
			}
			signal(s.inbox.wakeLoop)
		case complete:
			s.inbox.hint(ref, hint{since: now, due: now})
		default:
			s.inbox.hint(ref, hint{since: now, due: now.Add(writerGrace)})
		}
	}
}

// follow watches what program manages; nil stops that. It comes before a pass, so no change falls between them.
func (a *agent) follow(program engine.Program) {
	var targets []engine.Target
	a.watches.program = nil
	if watchable, ok := program.(engine.Watchable); ok {
		a.watches.program, targets = program, watchable.Targets()
	}
	a.health.repeat(targets, time.Now())
	a.watch(targets)
}

// followChanges adds the paths that a pass has brought, which nothing could name before it.
func (a *agent) followChanges(pass protocol.Pass) {
	if watchable, ok := a.watches.program.(engine.Watchable); ok && slices.ContainsFunc(pass.Resources, protocol.Unit.Changed) {
		a.watch(watchable.Targets())
	}
}

func (a *agent) watch(targets []engine.Target) {
	if a.watches.files == nil {
		return
	}
	paths := []watch.Target{{Key: pauseKey, Root: "/", Path: a.store.LocalPausePath()}}
	services := map[string][]string{}
	for _, target := range targets {
		if target.Service != "" {
			services[target.Service] = append(services[target.Service], target.Ref)
		}
		if target.Path != "" {
			paths = append(paths, watch.Target{Key: target.Ref, Root: a.machine.Root(), Path: target.Path, Entries: target.Entries})
		}
	}
	if err := a.watches.files.Set(paths); err != nil {
		a.Log.Error("leaving some drift to the timed passes", "error", err)
	}
	if !reflect.DeepEqual(services, a.watches.services) {
		a.watchServices(services)
	}
}

func (a *agent) watchServices(services map[string][]string) {
	a.watches.stopServices()
	ctx, cancel := context.WithCancel(context.Background())
	a.watches.services, a.watches.stopServices = services, cancel
	if len(services) == 0 {
		return
	}
	a.background.Go(func() {
		err := service.Watch(ctx, a.machine, slices.Sorted(maps.Keys(services)), func(name string, event service.Event) {
			for _, ref := range services[name] {
				a.serviceChanged(ref, event)
			}
		})
		if err != nil {
			a.Log.Error("leaving services to the timed passes", "error", err)
		}
	})
}

// serviceChanged runs on the watcher's goroutine. A service that the init system respawns needs no repair.
func (s *shared) serviceChanged(ref string, event service.Event) {
	now := time.Now()
	switch event {
	case service.Handled:
		s.inbox.hint(ref, hint{since: now, due: now, service: serviceHandled})
	case service.Died:
		s.inbox.crashed(ref)
		s.inbox.hint(ref, hint{since: now, due: now, service: serviceCrashed})
	case service.Respawned:
		s.inbox.crashed(ref)
	}
}
