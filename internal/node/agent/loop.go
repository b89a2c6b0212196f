package agent

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
)

// A job runs under the pass lock. After an error, which means that it was interrupted or
// found the engine busy, the job is still due.
type job func(ctx context.Context) error

// passLock is what the loop knows of the lock under which passes run.
type passLock struct {
	// retryAt is when to try again after it, or the engine, was found busy.
	retryAt time.Time
	// stuck is closed when an engine that outlived its time limit returns. It keeps the lock until then.
	stuck chan struct{}
	// abandoned counts such engines that are still running.
	abandoned atomic.Int32
}

func (a *agent) loop(ctx context.Context, finished func() bool) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		if !a.disk.flushAt.IsZero() && !time.Now().Before(a.disk.flushAt) {
			a.flush()
		}
		a.absorb()
		a.lookOut(ctx)
		a.watchHealth(time.Now())
		due, wakeAt := a.schedule(time.Now())
		if due != nil {
			a.exclusively(ctx, due)
			continue
		}
		a.inbox.idle()
		if finished() {
			return
		}
		timer.Reset(time.Until(wakeAt))
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-a.inbox.wakeLoop:
		}
	}
}

// schedule returns the most urgent job that is due, or else when to ask again.
func (a *agent) schedule(now time.Time) (job, time.Time) {
	wakeAt := now.Add(a.Interval)
	reached := func(at time.Time) bool {
		if at.After(now) && at.Before(wakeAt) {
			wakeAt = at
		}
		return !at.After(now)
	}
	if !a.disk.flushAt.IsZero() && reached(a.disk.flushAt) {
		wakeAt = now
	}
	reached(a.nextPauseCheck(now))
	if a.stopped() || !reached(a.lock.retryAt) {
		return nil, wakeAt
	}

	if at, ever := a.state.Due(); ever && reached(at) {
		return a.advance, now
	}
	if a.repairing(now) && a.watches.files != nil && a.drift.pending() && reached(a.drift.nextDue()) {
		return a.repair, now
	}
	if a.orders.preview != nil && a.pauses.Server == nil && !a.state.Underway(now) {
		return a.preview, now
	}
	for _, service := range a.health.services {
		reached(service.last.Add(calmSpell))
	}
	for _, check := range a.health.checks {
		if a.repairing(now) && reached(check.due) {
			return a.probe, now
		}
	}
	return nil, wakeAt
}

// repairing reports whether the machine is settled on work that is watched between whole passes.
func (a *agent) repairing(now time.Time) bool {
	return a.watches.program != nil && a.view != nil && a.state.Enforcing() && !a.state.Underway(now) && a.pauses.Stopped() == nil
}

// nextPauseCheck is when a local pause may end, or begin, with no event to say so.
func (a *agent) nextPauseCheck(now time.Time) time.Time {
	if a.watches.files == nil {
		return now.Add(a.beat())
	}
	next := now.Add(a.Interval)
	consider := func(pause state.Pause) {
		if !pause.Until.IsZero() {
			// Its end is by the wall clock, which can jump.
			next = now.Add(min(next.Sub(now), pause.Until.Sub(now), time.Minute))
		}
	}
	if a.pauses.Machine != nil {
		consider(*a.pauses.Machine)
	}
	for _, pause := range a.pauses.Resources {
		consider(pause)
	}
	return next
}

// exclusively runs a job under the pass lock, unless a pause comes first.
func (a *agent) exclusively(ctx context.Context, run job) {
	unlock, err := a.dir.Lock()
	if err != nil {
		a.lock.retryAt = time.Now().Add(a.beat())
		if !errors.Is(err, host.ErrLocked) {
			a.Log.Error("cannot start a pass", "error", err)
			a.lock.retryAt = time.Now().Add(a.RetryMin)
		}
		return
	}
	defer func() {
		if stuck := a.lock.stuck; stuck != nil {
			a.lock.stuck = nil
			a.lock.abandoned.Add(1)
			a.background.Go(func() {
				<-stuck
				unlock()
				a.lock.abandoned.Add(-1)
				signal(a.inbox.wakeLoop)
			})
		} else {
			unlock()
		}
	}()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	// `kedge pause` writes its file and then takes the lock, so only a look from under the lock is final.
	if !a.inbox.beginPass(interrupt) || a.readLocalPauses() {
		return
	}
	switch err := run(ctx); {
	case errors.Is(err, engine.ErrBusy):
		a.Log.Info("the engine is busy; waiting", "error", err)
		a.lock.retryAt = time.Now().Add(a.RetryMin)
	case err != nil:
		a.Log.Info("the pass was interrupted", "cause", err)
	}
	a.flushSoon()
}
