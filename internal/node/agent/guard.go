package agent

import (
	"context"
	"errors"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/host"
)

// Guard watches an agent that new work has changed and restarted. If that does not reach its source within
// ConfirmTimeout, Guard stops it, undoes the work and starts it again. It returns nil once it is no longer needed.
// After an error or a kill, another call goes on where this one stopped.
//
// The caller holds the store's claim for a guard. Of config it uses Root, StateDir, Service, Engines, Log and the timings.
func Guard(ctx context.Context, config Config) error {
	a, err := newAgent(config)
	if err != nil {
		return err
	}
	defer a.machine.Close()
	var expired trial.GuardExpired
	if !a.store.TakenOver() {
		guard, err := a.awaitExpiry(ctx)
		if guard == nil {
			return err
		}
		if expired.Healthy = guard.Running && !guard.Died && a.store.Claimed(); !expired.Healthy {
			if words := a.Service.LastWords(ctx); words != "" {
				expired.Detail = "\n" + clip(words, maxReasonBytes/2)
			}
		}
	}
	a.Log.Error("the agent has not reached its source in time", "limit", a.ConfirmTimeout)
	if err := a.store.SetTakenOver(true); err != nil {
		a.Log.Error("going on from memory", "error", err)
	}
	if err := a.takeOver(ctx, expired); err != nil {
		return err
	}
	if err := a.Service.Restart(ctx); err != nil {
		return err
	}
	return a.store.SetTakenOver(false)
}

// awaitExpiry returns the ledger's guard when its time is up, or nil when it has been lifted.
// The time does not run while somebody keeps the agent stopped or the machine paused.
func (a *agent) awaitExpiry(ctx context.Context) (*trial.Guard, error) {
	var watched *trial.Guard
	for deadline := time.Now().Add(a.ConfirmTimeout); ctx.Err() == nil; sleep(ctx, a.beat()) {
		ledger, err := a.store.Ledger()
		guard := ledger.Guard
		if err != nil || guard == nil || watched != nil && !guard.Since.Equal(watched.Since) {
			return nil, err
		}
		watched = guard
		pauses, _ := a.store.LocalPauses(time.Now()) // a damaged file must not keep the agent down
		if pauses.Machine != nil || guard.Stopped && a.Service.AtRest(ctx) {
			deadline = time.Now().Add(a.ConfirmTimeout)
		} else if !time.Now().Before(deadline) {
			return guard, nil
		}
	}
	return nil, context.Cause(ctx)
}

// takeOver stands in for the agent until the work is undone. The pass of the good work is left to the agent.
func (a *agent) takeOver(ctx context.Context, expired trial.GuardExpired) error {
	if err := a.Service.Stop(ctx); err != nil {
		a.Log.Warn("cannot stop the agent", "error", err) // the claim shows whether it runs
	}
	release, err := a.awaitLock(ctx, a.store.Claim, state.ErrClaimed)
	if err != nil {
		return err
	}
	defer release()
	unlock, err := a.awaitLock(ctx, a.dir.Lock, host.ErrLocked)
	if err != nil {
		return err
	}
	defer unlock()

	if a.disk.ledger, err = a.store.Ledger(); err != nil {
		return err
	}
	if _, err := a.store.Credentials(); err == nil {
		if a.outbox, err = a.store.Outbox(); err != nil {
			return err
		}
	}
	a.pauses.LocalPauses, _ = a.store.LocalPauses(time.Now())
	a.state = trial.New(a.disk.ledger, a.settings())
	if a.pauses.Unpauses > a.state.Unpauses { // an unpause from before the failure must not clear its latch
		a.step(trial.Unpaused{Count: a.pauses.Unpauses})
	}
	if trial := a.state.Trial; trial != nil {
		expired.Detail = a.redactor(trial.Work).String(expired.Detail)
	}
	for a.step(expired); a.state.Reversal != nil; {
		at, _ := a.state.Due()
		sleep(ctx, time.Until(at))
		if err := a.undoForAgent(ctx); err != nil {
			return err
		}
	}
	return save(&a.disk.ledger, a.state.Ledger, a.store.SaveLedger)
}

func (a *agent) undoForAgent(ctx context.Context) error {
	task, due := a.step(trial.Begin{}).(trial.Undo)
	if !due {
		return context.Cause(ctx)
	}
	ctx, cancel := a.withTimeLimit(ctx)
	defer cancel()
	event, err := a.undo(ctx, task)
	if err != nil {
		a.step(trial.Interrupted{})
		return err
	}
	if a.step(event); a.lock.stuck != nil {
		return errors.New("the undo hangs")
	}
	return nil
}

func (a *agent) awaitLock(ctx context.Context, take func() (func(), error), busy error) (release func(), err error) {
	for ctx.Err() == nil {
		if release, err = take(); !errors.Is(err, busy) {
			return release, err
		}
		sleep(ctx, a.beat()/10)
	}
	return nil, context.Cause(ctx)
}

// awaitGuard keeps a starting agent out of the way of a guard that has taken over. Its undo may well start the
// service, and would count it as not restored if this process gave up on the claim.
func (a *agent) awaitGuard(ctx context.Context) {
	for a.store.TakenOver() && a.store.GuardClaimed() && ctx.Err() == nil {
		sleep(ctx, a.beat()/10)
	}
}
