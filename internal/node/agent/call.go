package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// giveUpAfter is how long past its time limit an engine may take to return what it has.
const giveUpAfter = 10 * time.Second

// timeLimit is the cause with which a pass's context ends when it has run too long.
type timeLimit time.Duration

func (t timeLimit) Error() string {
	return fmt.Sprintf("the pass reached its time limit of %v", time.Duration(t))
}

func (a *agent) withTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, a.PassTimeout, timeLimit(a.PassTimeout))
}

// engineCall is a call into an engine. Its result may be read once returned is closed.
type engineCall struct {
	returned chan struct{}
	pass     protocol.Pass
	err      error
}

func beginCall(do func() (protocol.Pass, error)) *engineCall {
	c := &engineCall{returned: make(chan struct{})}
	go func() {
		defer close(c.returned)
		c.pass, c.err = do()
	}()
	return c
}

// call makes a call into an engine and turns its failure into a failed pass, whose one unit is named step.
// An error means that there is nothing to report: the call was interrupted, or the engine was busy.
// An engine that ignores ctx's time limit is left behind, so that the failure is still reported.
func (a *agent) call(ctx context.Context, work *protocol.Work, step string, do func() (protocol.Pass, error)) (protocol.Pass, error) {
	return a.await(ctx, work, step, beginCall(do))
}

// await is the second half of call.
func (a *agent) await(ctx context.Context, work *protocol.Work, step string, c *engineCall) (protocol.Pass, error) {
	var pass protocol.Pass
	var err error
	deadline, _ := ctx.Deadline()
	select {
	case <-c.returned:
		pass, err = c.pass, c.err
	case <-time.After(time.Until(deadline) + giveUpAfter):
		a.lock.stuck = c.returned
	}

	cause := context.Cause(ctx)
	_, late := errors.AsType[timeLimit](cause)
	switch {
	case a.lock.stuck == nil && err == nil && pass.Outcome != protocol.OutcomeFailed:
		return pass, nil // it got to its end, as when its last act was to restart the agent
	case late:
		units := slices.Concat(pass.Resources, protocol.FailedPass(work.Hostname, "time limit", cause).Resources)
		failed := protocol.NewPass(work.Hostname, pass.Digest, units, false)
		failed.Leftovers = pass.Leftovers
		return failed, nil
	case cause != nil:
		return protocol.Pass{}, cause
	case errors.Is(err, engine.ErrBusy):
		return protocol.Pass{}, err
	case err != nil:
		return protocol.FailedPass(work.Hostname, step, a.redactor(work).Error(err)), nil
	}
	return pass, nil
}
