package service

import (
	"context"
	"slices"
	"time"

	"kedge/internal/node/host"
)

// Event is what has happened to a service.
type Event string

// The events.
const (
	// Handled means that somebody has stopped or started it. A clean exit counts as a stop.
	Handled Event = "handled"
	// Died means that it has failed and is down, and nobody had asked it to stop.
	Died Event = "died"
	// Respawned means that it has failed, and the init system itself brings it back.
	Respawned Event = "respawned"
)

// Watch calls notify when one of the named services has gone down or come up, until ctx ends.
// It is silent during a restart that somebody has asked for.
//
// It returns at once when no init system runs this root. notify is never called concurrently.
func Watch(ctx context.Context, h *host.Host, names []string, notify func(name string, event Event)) error {
	seen := &transitions{notify: notify, up: map[subject]bool{}}
	switch {
	case len(names) == 0:
	case systemdRuns(h):
		return watchSystemd(ctx, h, names, seen)
	case openRCRuns(h):
		watchOpenRC(ctx, &openRC{host: h}, names, seen)
	}
	return nil
}

// transitions turns what a watcher sees of services into notifications.
type transitions struct {
	notify func(name string, event Event)
	up     map[subject]bool
}

// subject is a service, or one of its parts.
type subject struct{ service, part string }

// see takes a service that is running or at rest. At first sight only a crash is news: it may have
// come between the last pass and the start of the watch.
func (t *transitions) see(s subject, up, died bool) {
	was, known := t.up[s]
	t.up[s] = up
	switch {
	case died && (was || !known):
		t.notify(s.service, Died)
	case known && was != up:
		t.notify(s.service, Handled)
	}
}

// watchOpenRC polls, as OpenRC announces nothing. A healthy service costs a few system calls a round.
func watchOpenRC(ctx context.Context, rc *openRC, names []string, seen *transitions) {
	const period = 400 * time.Millisecond
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	phases, pids := map[string]phase{}, map[string][]int{}
	for {
		for _, name := range names {
			gone := func(pid int) bool { return !lives(rc.host, pid) }
			if len(pids[name]) > 0 && !slices.ContainsFunc(pids[name], gone) {
				continue
			}
			var now status
			before := pids[name]
			now, pids[name] = rc.inspect(name)
			// The supervisor comes first, and outlives its child only if that has ended by itself.
			if len(before) > 1 && !gone(before[0]) && (now.phase == respawning || now.phase == running) {
				seen.notify(name, Respawned)
			}
			// Being down counts the second time, since a restart passes through it.
			if now.phase == running || now.phase.atRest() && now.phase == phases[name] {
				seen.see(subject{service: name}, now.phase == running, now.phase == crashed)
			}
			phases[name] = now.phase
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
