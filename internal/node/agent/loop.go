package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// giveUpAfter is how long past its time limit an engine may take to return what it has.
const giveUpAfter = 10 * time.Second

// A job makes one pass, under the pass lock. After an error, which means that it was interrupted or
// found the engine busy, the job is still due.
type job func(ctx context.Context) error

// timeLimit is the cause with which a pass's context ends when it has run too long.
type timeLimit time.Duration

func (t timeLimit) Error() string {
	return fmt.Sprintf("the pass reached its time limit of %v", time.Duration(t))
}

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
	if a.pauses.Stopped() != nil || !reached(a.lock.retryAt) {
		return nil, wakeAt
	}

	switch at, ever := a.state.Due(); {
	case ever && reached(at):
		return a.advance, now
	case a.watches.program != nil && a.drift.pending() && reached(a.drift.nextDue()):
		return a.repair, now
	case a.orders.preview != nil:
		return a.preview, now
	}
	return nil, wakeAt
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

// exclusively runs a job under the pass lock and the time limit, unless a pause comes first.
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
	ctx, cancel := context.WithTimeoutCause(ctx, a.PassTimeout, timeLimit(a.PassTimeout))
	defer cancel()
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

// call makes a call into an engine and turns its failure into a failed pass, whose one unit is named step.
// An error means that there is nothing to report: the call was interrupted, or the engine was busy.
// An engine that ignores the time limit is left behind, so that the failure is still reported.
func (a *agent) call(ctx context.Context, work *protocol.Work, step string, do func() (protocol.Pass, error)) (protocol.Pass, error) {
	type outcome struct {
		pass protocol.Pass
		err  error
	}
	var got outcome
	outcomes, returned := make(chan outcome, 1), make(chan struct{})
	go func() {
		defer close(returned)
		pass, err := do()
		outcomes <- outcome{pass, err}
	}()
	deadline, _ := ctx.Deadline()
	select {
	case got = <-outcomes:
	case <-time.After(time.Until(deadline) + giveUpAfter):
		a.lock.stuck = returned
	}

	cause := context.Cause(ctx)
	_, late := errors.AsType[timeLimit](cause)
	switch {
	case a.lock.stuck == nil && got.err == nil && got.pass.Outcome != protocol.OutcomeFailed:
		return got.pass, nil // it got to its end, as when its last act was to restart the agent
	case late:
		units := slices.Concat(got.pass.Resources, protocol.FailedPass(work.Hostname, "time limit", cause).Resources)
		return protocol.NewPass(work.Hostname, got.pass.Digest, units, false), nil
	case cause != nil:
		return protocol.Pass{}, cause
	case errors.Is(got.err, engine.ErrBusy):
		return protocol.Pass{}, got.err
	case got.err != nil:
		return protocol.FailedPass(work.Hostname, step, a.redactor(work).Error(got.err)), nil
	}
	return got.pass, nil
}
