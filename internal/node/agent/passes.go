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
	program, pass, err := a.load(ctx, work, nil)
	if program != nil {
		a.follow(program)
		pass, err = a.run(ctx, work, program, engine.Options{Plan: a.Observe})
		a.followChanges(pass)
	}
	if err != nil {
		return nil, err
	}
	if program != nil && !task.Restore {
		a.record(a.drift.sawAll(pass.Resources, time.Now()))
	}
	ended := trial.Maintained{Failed: pass.Outcome == protocol.OutcomeFailed}
	if program != nil {
		pass = trial.WithFailures(pass, a.crashFights()...) // to have started a service once more proves nothing
	}
	a.finish(work, pass, started, true)
	if !a.state.MasksFailure() {
		pass.Leftovers = nil // they change with the work, whose own result has them
		a.report(trial.Result{Work: work, Pass: withoutQuietUnits(pass), StartedAt: started}, a.Observe)
	}
	return ended, nil
}

// preview plans somebody else's release. Nothing of it reaches the ledger, the last pass or the metrics.
func (a *agent) preview(ctx context.Context) error {
	ctx, cancel := a.withTimeLimit(ctx)
	defer cancel()
	order := a.orders.preview
	program, pass, err := a.load(ctx, &order.Work, a.state.Previous(&order.Work))
	if program != nil {
		pass, err = a.run(ctx, &order.Work, program, engine.Options{
			Plan: true, NoExecution: !order.AllowExecution, New: true, Prune: a.state.Pruning(&order.Work),
		})
	}
	if err != nil {
		return err
	}
	units := notable(pass.Resources)
	for _, leftover := range pass.Leftovers {
		if leftover.New {
			units = append(units, protocol.Unit{Ref: leftover.Ref, Action: protocol.ActionNone, State: protocol.UnitSkipped, Reason: leftover.Reason})
		}
	}
	a.inbox.answerPreview(protocol.PreviewAnswer{UUID: order.UUID, Units: outgoing(units, previewDiffBytes)})
	return nil
}

// finish takes note of a whole pass. Only one of the current work describes the machine.
func (a *agent) finish(work *protocol.Work, pass protocol.Pass, started time.Time, current bool) {
	now := time.Now()
	if current {
		a.view = newView(state.LastPass{Pass: pass, StartedAt: started, FinishedAt: now, Crashing: a.health.crashing()})
	}
	a.metrics.Pass(pass.Outcome, started, now)
	log := a.Log.With("release", work.Artifact.Version, "took", now.Sub(started).Round(time.Millisecond))
	if pass.Outcome == protocol.OutcomeFailed {
		log.Error("the pass failed", "error", trial.FirstFailure(pass))
	} else {
		log.Info("the pass finished", "outcome", pass.Outcome, "state", pass.HostState)
	}
}
