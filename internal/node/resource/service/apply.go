package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

const (
	// settleTime is how long a service must stay up. Starting a simple service succeeds before it has
	// so much as read its configuration.
	settleTime = time.Second
	// jobLimit ends the wait for a service that has no time limit of its own.
	jobLimit = 15 * time.Minute
	// refusedDir, in the state directory, has the incarnation of each service that has refused a restart.
	refusedDir = "native/refused"
)

// job is one service's share of a batch.
type job struct {
	*resource.Change
	work
	incarnation string
	refused     bool
	// restarted has the services that a socket's job has stopped and started again.
	restarted []string
}

// ApplyAll stops before it starts, as one service may free a port for another. All that it starts
// share one wait.
func (p *provider) ApplyAll(ctx context.Context, changes []*resource.Change) {
	began := time.Now()
	jobs := make([]*job, len(changes))
	for i, change := range changes {
		jobs[i] = &job{Change: change, work: change.Detail.(work)}
	}
	p.unmaskAll(ctx, jobs)
	defer p.maskAll(ctx, jobs)
	for _, j := range jobs {
		if j.Err == nil && j.enable != nil {
			j.Err = p.setEnabled(ctx, j)
		}
	}
	if p.manager == nil {
		return
	}
	var stops, starts []*job
	for _, j := range jobs {
		switch {
		case j.Err != nil || j.verb == "":
		case j.verb != start && p.manager.holdsKedge(ctx, j.name):
			p.own = &j.work
			p.env.RestartHeld = p.env.RestartHeld || p.env.HoldRestart && j.verb != stop
		case j.verb == stop:
			stops = append(stops, j)
		default:
			starts = append(starts, j)
		}
	}
	perform := func(j *job) error { return p.perform(ctx, j) }
	// Until it reads its units again, systemd remembers how to stop one whose file has gone.
	var gone, defined []*job
	for _, j := range stops {
		if _, exists := p.init.resolve(j.name); exists {
			defined = append(defined, j)
		} else {
			gone = append(gone, j)
		}
	}
	// Only an undo's stops are checked here: the loaded definitions may be stale until the refresh below.
	p.refuseCollateralStops(ctx, slices.DeleteFunc(slices.Clone(gone), func(j *job) bool { return !j.alone }), stops)
	activatorsFirst(gone, perform)
	p.refresh(ctx, jobs)
	p.refuseCollateralStops(ctx, defined, stops)
	activatorsFirst(defined, perform)
	p.refuseCollateralStops(ctx, starts, nil)
	activatorsFirst(starts, func(j *job) error {
		if !isActivator(j.name) && slices.ContainsFunc(starts, func(socket *job) bool { return slices.Contains(socket.restarted, manifest.UnitName(j.name)) }) {
			j.verb = start // it has just read its configuration
		}
		return perform(j)
	})
	p.settle(ctx, starts)

	for _, j := range append(stops, starts...) {
		switch skip, skipped := asSkip(j.Err); {
		case skipped && (j.enable != nil || j.verb != start && !j.refused):
			j.Err = resource.Partly(skip)
		case j.Err != nil && !skipped:
			j.Err = p.withLastWords(ctx, fmt.Errorf("cannot %s %s: %w", j.verb, j.name, j.Err), j.name, began)
		}
	}
}

func asSkip(err error) (resource.Skip, bool) { return errors.AsType[resource.Skip](err) }

// setEnabled spares the companions that are declared by themselves, or that a restoration finds as they were.
func (p *provider) setEnabled(ctx context.Context, j *job) error {
	if !*j.enable {
		if err := p.rememberAlias(desired(j.Resource).Name, j.name); err != nil {
			return err
		}
	}
	err := p.init.setEnabled(ctx, j.name, *j.enable, func(unit string) bool {
		return p.declaration(unit).Enabled != nil || j.restores && names(j.former, aspectCompanions, unit) != *j.enable
	})
	if err == nil && *j.enable {
		err = p.relink(j.name, formerLinks(j.former))
	}
	return err
}

func (p *provider) perform(ctx context.Context, j *job) error {
	ctx, cancel := context.WithTimeoutCause(ctx, jobLimit, fmt.Errorf("it timed out after %s", jobLimit))
	defer cancel()
	if j.verb != reload {
		defer p.manager.await(ctx, p.collateralStops(ctx, j.name, j.verb, neededBy, followedBy))
	}
	if j.verb == stop {
		return p.stop(ctx, j)
	}
	var err error
	if path.Ext(j.name) == ".socket" {
		err = p.openSocket(ctx, j)
	} else {
		err = p.manager.perform(ctx, j.name, j.verb)
	}
	if j.refused = errors.Is(err, errRefused) && j.verb != start; j.refused {
		return p.awaitRestart(ctx, j.name)
	}
	return err
}

// openSocket stops the socket's declared services meanwhile, since it refuses to start beside them.
// What stops with them comes back too, as it would after a restart.
func (p *provider) openSocket(ctx context.Context, j *job) (err error) {
	paused := slices.DeleteFunc(p.manager.started(ctx, j.name), func(unit string) bool {
		return !is(p.declaration(unit).Running, true) || p.manager.holdsKedge(ctx, unit)
	})
	var along []string
	for _, unit := range paused {
		along = append(along, p.collateralStops(ctx, unit, stop, neededBy, followedBy)...)
		err = cmp.Or(err, p.manager.perform(ctx, unit, stop))
	}
	p.manager.await(ctx, along)
	if err == nil {
		err = p.manager.perform(ctx, j.name, j.verb)
	}
	for _, unit := range slices.Concat(paused, along) {
		if unit == j.name {
			continue
		}
		switch failure := p.manager.perform(context.WithoutCancel(ctx), unit, start); {
		case failure != nil && slices.Contains(paused, unit):
			err = cmp.Or(err, failure)
		case failure != nil:
			j.Note(fmt.Sprintf("%s did not start again: %v", unit, failure))
		case err == nil:
			j.Note("restart " + unit)
			j.restarted = append(j.restarted, unit)
		}
	}
	return err
}

// stop takes along what a timer or a socket has started, if that is on its way out too.
func (p *provider) stop(ctx context.Context, j *job) error {
	started := p.manager.started(ctx, j.name)
	started = slices.DeleteFunc(started, func(unit string) bool {
		leaves := j.restores && !names(j.former, aspectStarted, unit) || p.isRetired(unit)
		return !leaves || p.declaration(unit).Running != nil || p.manager.holdsKedge(ctx, unit)
	})
	for i, name := range append([]string{j.name}, started...) {
		if err := p.manager.perform(ctx, name, stop); err != nil {
			return err
		}
		if _, exists := p.init.resolve(name); j.restores || i > 0 || !exists {
			p.manager.forget(ctx, name)
		}
	}
	return nil
}

// awaitRestart keeps a restart owed to a service that refuses it, until something else has started it anew.
func (p *provider) awaitRestart(ctx context.Context, name string) error {
	record := path.Join(refusedDir, name)
	now, err := p.incarnation(ctx, name)
	var refuser string
	known, unread := p.env.State.Read(record, &refuser)
	switch err = cmp.Or(err, unread); {
	case err != nil:
		return err
	case known && refuser != now:
		return p.env.State.Remove(record)
	case !known:
		err = p.env.State.Write(record, now)
	}
	return cmp.Or[error](err, resource.Skip("it needs a restart, but "+errRefused.Error()+": restart it in its own way, or reboot"))
}

func (p *provider) withLastWords(ctx context.Context, err error, name string, since time.Time) error {
	if log := p.manager.lastWords(ctx, name, since.Unix()); log != "" {
		return fmt.Errorf("%w\n%s", err, log)
	}
	return err
}

// refresh trusts the init system to know of a changed definition only in a pass that has changed
// nothing else: systemd overlooks a unit's first drop-in. A trigger may stem from an earlier pass.
func (p *provider) refresh(ctx context.Context, jobs []*job) {
	suspect := false
	for _, r := range p.env.Changed {
		suspect = suspect || r.Ref.Type != jobs[0].Ref.Type
	}
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.name
		suspect = suspect || j.enable != nil || j.restores || j.Trigger != resource.NoTrigger
	}
	err := p.manager.refresh(ctx, names, suspect)
	together(jobs, func(*job) error { return err })
}

// settle fails the services that do not stay up.
func (p *provider) settle(ctx context.Context, jobs []*job) {
	var mortal []*job
	for _, j := range jobs {
		if j.Err != nil {
			continue
		}
		var now status
		if now, j.incarnation, j.Err = p.alive(ctx, j.name); j.Err == nil && now.phase == running && !now.hollow {
			mortal = append(mortal, j)
		}
	}
	if len(mortal) == 0 {
		return
	}
	// A pass that is told to stop still takes this second, or it would have to restart them all again.
	time.Sleep(settleTime)
	together(mortal, func(j *job) error {
		_, incarnation, err := p.alive(context.WithoutCancel(ctx), j.name)
		if err == nil && incarnation != j.incarnation {
			return fmt.Errorf("it did not stay up: it is %s", respawning)
		}
		return err
	})
}

func (p *provider) alive(ctx context.Context, name string) (now status, incarnation string, err error) {
	if now, err = p.manager.status(ctx, name); err != nil {
		return now, "", err
	}
	if now.phase != running && now.phase != finished {
		return now, "", fmt.Errorf("it did not stay up: it is %s", now)
	}
	incarnation, err = p.manager.incarnation(ctx, name)
	return now, incarnation, err
}

// activatorsFirst is together, with the timers, paths and sockets ahead of the services that they may start.
func activatorsFirst(jobs []*job, step func(*job) error) {
	for _, first := range []bool{true, false} {
		together(slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return isActivator(j.name) != first }), step)
	}
}

func isActivator(unit string) bool {
	return slices.Contains([]string{".timer", ".path", ".socket"}, path.Ext(unit))
}

// together runs a step for every job that has not failed yet.
func together(jobs []*job, step func(*job) error) {
	var all sync.WaitGroup
	for _, j := range jobs {
		if j.Err == nil {
			all.Go(func() { j.Err = step(j) })
		}
	}
	all.Wait()
}

// Close restarts Kedge's own service if that is owed, now that the pass has recorded it as done.
func (p *provider) Close() error {
	if p.manager == nil {
		return nil
	}
	defer p.manager.close()
	if p.own == nil || p.env.HoldRestart && p.own.verb != stop {
		return nil
	}
	if err := p.manager.queue(context.Background(), p.own.name, p.own.verb); err != nil {
		return fmt.Errorf("cannot %s %s: %w", p.own.verb, p.own.name, err)
	}
	return nil
}
