package service

import (
	"context"
	"fmt"
	"sync"
	"time"

	"kedge/internal/node/resource"
)

const (
	// settleTime is how long a service must stay up. Starting a simple service succeeds before it has
	// so much as read its configuration.
	settleTime = time.Second
	// jobLimit ends the wait for a service that has no time limit of its own.
	jobLimit = 15 * time.Minute
)

// job is one service's share of a batch.
type job struct {
	*resource.Change
	work
	incarnation string
}

// ApplyAll stops before it starts, as one service may free a port for another. All that it starts
// share one wait.
func (p *provider) ApplyAll(ctx context.Context, changes []*resource.Change) {
	began := time.Now()
	jobs := make([]*job, len(changes))
	for i, change := range changes {
		jobs[i] = &job{Change: change, work: change.Detail.(work)}
		if enable := jobs[i].enable; enable != nil {
			change.Err = p.init.setEnabled(ctx, jobs[i].name, *enable)
		}
	}
	if p.manager == nil {
		return
	}
	p.refresh(ctx, jobs)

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
	perform := func(j *job) error {
		ctx, cancel := context.WithTimeoutCause(ctx, jobLimit, fmt.Errorf("it timed out after %s", jobLimit))
		defer cancel()
		err := p.manager.perform(ctx, j.name, j.verb)
		if err == nil && j.restores && j.verb == stop {
			p.manager.forget(ctx, j.name)
		}
		return err
	}
	together(stops, perform)
	together(starts, perform)
	p.settle(ctx, starts)

	for _, j := range append(stops, starts...) {
		if j.Err == nil {
			continue
		}
		j.Err = p.withLastWords(ctx, fmt.Errorf("cannot %s %s: %w", j.verb, j.name, j.Err), j.name, began)
	}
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
		return now, "", fmt.Errorf("it did not stay up: it is %s", now.phase)
	}
	incarnation, err = p.manager.incarnation(ctx, name)
	return now, incarnation, err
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
