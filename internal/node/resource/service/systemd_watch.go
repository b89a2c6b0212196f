package service

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// reconnectPause is the wait for a systemd that has dropped the connection, as it does when it is upgraded.
const reconnectPause = 500 * time.Millisecond

func watchSystemd(ctx context.Context, h *host.Host, names []string, seen *transitions) error {
	// Only root's connection carries every signal, and only root could act on them.
	if os.Geteuid() != 0 {
		return nil
	}
	for connected := false; ; connected = true {
		w := &unitWatch{names: names, seen: seen, hint: make(chan struct{}, 1), units: map[dbus.ObjectPath]*watchedUnit{}}
		connection, err := dial(ctx, dbus.WithSignalHandler(signalFunc(w.hear)))
		if err == nil {
			w.follow(ctx, &systemd{unitLinks{h}, connection, w.isNamed})
			connection.close()
		} else if !connected && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(reconnectPause):
		}
	}
}

// unitWatch takes signals as hints and asks systemd for the truth. Between signals it does nothing.
type unitWatch struct {
	names []string
	seen  *transitions
	hint  chan struct{}

	mu sync.Mutex
	// units is filled by look. mu guards it and its values.
	units map[dbus.ObjectPath]*watchedUnit
}

type watchedUnit struct {
	id string
	// signalled is the last ActiveState that systemd announced.
	signalled string
	// lastUp is when the unit was last seen running, and lastJob when its last job succeeded, if it did.
	// A unit that is down after a later job was stopped, even if it went badly.
	lastUp, lastJob dbus.Sequence
	// restarts is systemd's last count of its own restarts, and failed means that the unit has failed since.
	restarts uint32
	failed   bool
	// respawns counts the restarts after a failure that have yet to be notified.
	respawns int
}

// hearService reports whether a change of the service's properties shows a respawn. The restart of
// a process that has ended well is none: some workers do that by design.
func (u *watchedUnit) hearService(changed map[string]dbus.Variant) (respawned bool) {
	restarts, ok := changed["NRestarts"].Value().(uint32)
	if !ok {
		return false
	}
	if respawned = u.failed && restarts > u.restarts; respawned {
		u.respawns++
	}
	result, _ := changed["Result"].Value().(string)
	u.failed = result != "success" && !respawned
	u.restarts = restarts
	return respawned
}

func (w *unitWatch) hear(signal *dbus.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// After a reload, a name may stand for another unit.
	news := signal.Name == managerInterface+".Reloading"
	if job, ok := parseEndedJob(signal); ok {
		for _, u := range w.units {
			if u.id == job.unit {
				news, u.lastJob = true, 0
				if job.result == "done" {
					u.lastJob = signal.Sequence
				}
			}
		}
	} else if u := w.units[signal.Path]; u != nil && len(signal.Body) > 1 {
		changed, _ := signal.Body[1].(map[string]dbus.Variant)
		if state, ok := changed["ActiveState"].Value().(string); ok && state != u.signalled {
			news, u.signalled = true, state
		}
		news = u.hearService(changed) || news
	}
	if news {
		select {
		case w.hint <- struct{}{}:
		default:
		}
	}
}

// follow returns when ctx or the connection ends.
func (w *unitWatch) follow(ctx context.Context, s *systemd) {
	for w.look(ctx, s) == nil {
		select {
		case <-ctx.Done():
			return
		case <-s.bus.conn.Context().Done():
			return
		case <-w.hint:
		}
	}
}

func (w *unitWatch) isNamed(unit string) bool {
	return slices.ContainsFunc(w.names, func(name string) bool { return manifest.UnitName(name) == unit })
}

func (w *unitWatch) look(ctx context.Context, s *systemd) error {
	names := make([]string, len(w.names))
	for i, name := range w.names {
		names[i] = manifest.UnitName(name)
	}
	units, at, err := s.bus.units(ctx, names...)
	if err != nil {
		return err
	}
	// What happens to a needed part is news of its whole.
	subjects := make([]subject, len(units))
	for i, whole := range units {
		subjects[i].service = w.names[i]
		parts, _ := s.parts(ctx, whole) // the timed pass asks again
		for _, p := range parts {
			if p.needed {
				units, subjects = append(units, p.unit), append(subjects, subject{w.names[i], p.ID})
			}
		}
	}
	// Signals about a unit are heard only from here on, so what was asked before may be out of date.
	if w.adopt(units) {
		return w.look(ctx, s)
	}
	for i, u := range units {
		for range w.takeRespawns(u) {
			w.seen.notify(subjects[i].service, Respawned)
		}
		if now := u.phase(); u.JobID == 0 && (now == running || now.atRest()) {
			asked := w.wasAsked(u, at)
			w.seen.see(subjects[i], now == running, now == crashed && !asked)
		}
	}
	return nil
}

// adopt reports whether any of the units is new to the watch.
func (w *unitWatch) adopt(units []unit) (added bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range units {
		if w.units[u.Path] == nil {
			w.units[u.Path], added = &watchedUnit{id: u.ID}, true
		}
	}
	return added
}

func (w *unitWatch) takeRespawns(u unit) (respawns int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	watched := w.units[u.Path]
	respawns, watched.respawns = watched.respawns, 0
	return respawns
}

// wasAsked reports whether a job has acted on the unit since it was last seen running.
func (w *unitWatch) wasAsked(u unit, at dbus.Sequence) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	watched := w.units[u.Path]
	if u.phase() == running {
		watched.lastUp = at
	}
	return watched.lastJob > watched.lastUp
}
