package agent

import (
	"context"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// maintain makes a whole pass of the work that the machine is on.
func (a *agent) maintain(ctx context.Context, task trial.Maintain) (trial.Event, error) {
	work, started := task.Work, time.Now()
	program, pass, err := a.load(ctx, work)
	if program != nil {
		a.follow(program)
		pass, err = a.run(ctx, work, program, engine.Options{Plan: a.Observe})
	}
	if err != nil {
		return nil, err
	}
	a.finish(work, pass, started, true)
	if program != nil && !task.Restore {
		a.record(a.drift.sawAll(pass.Resources, time.Now()))
	}
	if !a.state.MasksFailure() {
		a.report(work, withoutQuietUnits(pass), started)
	}
	return trial.Maintained{Failed: pass.Outcome == protocol.OutcomeFailed}, nil
}

// preview plans somebody else's release. Nothing of it reaches the ledger, the last pass or the metrics.
func (a *agent) preview(ctx context.Context) error {
	order := a.orders.preview
	program, pass, err := a.load(ctx, &order.Work)
	if program != nil {
		pass, err = a.run(ctx, &order.Work, program, engine.Options{Plan: true, NoExecution: !order.AllowExecution})
	}
	if err != nil {
		return err
	}
	a.inbox.answerPreview(protocol.PreviewAnswer{UUID: order.UUID, Units: outgoing(notable(pass.Resources), previewDiffBytes)})
	return nil
}

// finish takes note of a whole pass. Only one of the current work describes the machine.
func (a *agent) finish(work *protocol.Work, pass protocol.Pass, started time.Time, current bool) {
	now := time.Now()
	if current {
		a.view = newView(state.LastPass{Pass: pass, StartedAt: started, FinishedAt: now})
	}
	a.metrics.Pass(pass.Outcome, started, now)
	log := a.Log.With("release", work.Artifact.Version, "took", now.Sub(started).Round(time.Millisecond))
	if pass.Outcome == protocol.OutcomeFailed {
		log.Error("the pass failed", "error", trial.FirstFailure(pass))
	} else {
		log.Info("the pass finished", "outcome", pass.Outcome, "state", pass.HostState)
	}
}
