package control

import (
	"context"
	"sync"
	"time"
)

const (
	// tick bounds how late this replica learns of another's writes, and how late a timed rule applies.
	tick = 200 * time.Millisecond
	// goneAfter is how long a machine whose poll was cut off has to come back before it shows as offline.
	goneAfter = 15 * time.Second
	// retryAfter is the rest that a background job gets after it fails.
	retryAfter = 2 * time.Second
	// outage is how long the database must be out of reach before machines' silence is counted afresh.
	outage = time.Minute
	// keptFor is how long retired machines and expired enrolment tokens stay in view.
	keptFor = 30 * 24 * time.Hour
)

// jobs is the background work of one account on this replica.
type jobs struct {
	// running holds the name of each job in progress.
	running sync.Map
	// published holds the UUIDs of the releases that the outside registry is known to have.
	published sync.Map
	// tidiedAt is when the account was last tidied. Only the job "look" uses it.
	tidiedAt time.Time
}

// Run does all that happens by itself, until ctx ends. Every replica runs it.
// A piece of work is claimed in the database before it is done, so only one does it.
func (p *Plane) Run(ctx context.Context) {
	r := runner{plane: p, ctx: ctx}
	defer r.work.Wait()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	reached, failing := time.Now(), false
	for {
		err := r.round(time.Since(reached) > outage)
		if err == nil {
			reached = time.Now()
		} else if !failing && ctx.Err() == nil {
			p.config.Log.Error("cannot reach the database", "error", err)
		}
		failing = err != nil
		select {
		case <-ticker.C:
		case <-p.nudge:
		case <-ctx.Done():
			return
		}
	}
}

type runner struct {
	plane *Plane
	ctx   context.Context
	work  sync.WaitGroup
}

func (r *runner) round(afterOutage bool) error {
	p := r.plane
	ctx, cancel := context.WithTimeout(r.ctx, outage/2)
	defer cancel()
	rows, err := p.config.Store.Accounts(ctx)
	if err != nil {
		return err
	}
	if afterOutage {
		p.mu.Lock()
		p.upSince = p.now()
		p.mu.Unlock()
	}
	for _, row := range rows {
		a := p.account(row.UUID)
		if afterOutage {
			a.Forget()
		}
		r.start(a, "look", func(context.Context) error {
			if err := a.Reach(row.Version); err != nil {
				return err
			}
			return a.ReadCached(func(s *model) error {
				r.startDue(a, s)
				return nil
			})
		})
	}
	due, err := p.config.Store.DueDeliveries(ctx, p.now())
	for _, d := range due {
		a := p.account(d.Account)
		r.start(a, "deliver to webhook "+d.Webhook, func(ctx context.Context) error { return a.deliver(ctx, d) })
	}
	return err
}

// start runs a job beside the others, unless it is already running.
func (r *runner) start(a *account, name string, job func(context.Context) error) {
	if _, running := a.jobs.running.LoadOrStore(name, true); running {
		return
	}
	r.work.Go(func() {
		defer a.jobs.running.Delete(name)
		if err := job(r.ctx); err != nil && r.ctx.Err() == nil {
			r.plane.config.Log.Error("background work failed", "job", name, "account", a.uuid, "error", err)
			select {
			case <-time.After(retryAfter):
			case <-r.ctx.Done():
			}
		}
	})
}

func (r *runner) startDue(a *account, s *model) {
	now := r.plane.now()
	writing := func(apply func(*txn) error) func(context.Context) error {
		return func(ctx context.Context) error { return a.write(ctx, systemActor, apply) }
	}
	if s.rules.Due(now) || s.previewOver(now) {
		r.start(a, "advance", a.advance)
	}
	if s.claimableBuild(now) != nil {
		r.start(a, "build", a.runBuilds)
	}
	if s.tagPollDue(now) {
		r.start(a, "poll tags", a.pollTags)
	}
	if a.presence.hasDropped(now.Add(-goneAfter)) {
		r.start(a, "mark offline", writing(func(c *txn) error {
			c.markDisconnected(a.presence.takeDropped(now.Add(-goneAfter)))
			return nil
		}))
	}
	if unpublished := a.unpublished(s); len(unpublished) > 0 {
		r.start(a, "publish", func(ctx context.Context) error { return a.publishAll(ctx, unpublished) })
	}
	if now.Sub(a.jobs.tidiedAt) > repositoryIdle {
		s.dropIdleRepositories()
		a.jobs.tidiedAt = now
		r.start(a, "tidy", writing((*txn).tidy))
	}
}

// advance writes until the rules have nothing left to do. Every write advances them.
func (a *account) advance(ctx context.Context) (err error) {
	for due := true; due && err == nil; {
		if err = a.write(ctx, systemActor, (*txn).finishPreview); err == nil {
			err = a.ReadCached(func(s *model) error {
				due = s.rules.Due(a.plane.now())
				return nil
			})
		}
	}
	return err
}

// published reports whether machines can pull a release.
func (a *account) published(releaseUUID string) bool {
	_, confirmed := a.jobs.published.Load(releaseUUID)
	return confirmed || a.plane.embedded != nil
}

func (a *account) unpublished(s *model) (releases []*storedRelease) {
	for _, r := range s.releases.Rows {
		if !r.Yanked && !a.published(r.UUID) {
			releases = append(releases, r)
		}
	}
	return releases
}

// markDisconnected may be wrong about a machine that has moved to another replica. Waking it there makes
// its poll put that right.
func (c *txn) markDisconnected(machines []string) {
	for _, id := range machines {
		c.rules.SetDisconnected(id, true)
	}
}

// tidy keeps the database from growing with what has come and gone.
func (c *txn) tidy() error {
	for _, e := range c.enrollments.Rows {
		if c.now.Sub(e.ExpiresAt) > keptFor {
			c.enrollments.Remove(c, e)
		}
	}
	for _, m := range c.machines.Rows {
		if m.Retired && c.now.Sub(m.LastSeen) > keptFor {
			if err := c.deleteMachine(m); err != nil {
				return err
			}
		}
	}
	return c.tx.ForgetDeletions()
}
