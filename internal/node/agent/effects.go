package agent

import (
	"context"
	"time"

	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

// step gives the state machine an event and carries out the effects, except for a task, which it returns.
func (a *agent) step(event trial.Event) (task trial.Task) {
	var effects []trial.Effect
	a.state, effects = trial.Step(a.state, event, time.Now())
	for _, effect := range effects {
		switch effect := effect.(type) {
		case trial.Save:
			a.saveLedger()
		case trial.Moved:
			a.follow(nil)
			a.drift.reset()
			a.health.moveTo(a.state.Current)
		case trial.Finished:
			a.finishAttempt(effect)
		case trial.Report:
			a.report(effect.Result, false)
		case trial.Reconnect:
			signal(a.inbox.sourceBack)
		case trial.Warn:
			a.Log.Warn(effect.Text, "release", effect.Work.Artifact.Version)
		case trial.Task:
			task = effect
		}
	}
	return task
}

func (a *agent) finishAttempt(end trial.Finished) {
	a.finish(end.Work, end.Pass, end.StartedAt, end.Began)
	if end.Pass.Outcome != protocol.OutcomeFailed {
		a.drift.dropSettled(end.Pass.Resources)
	} else if end.Began {
		a.follow(nil)
	}
}

// advance is the job that performs the state machine's tasks, for as long as they belong together.
func (a *agent) advance(ctx context.Context) error {
	run := &tasks{agent: a}
	defer run.end(ctx)
	for {
		if task := a.step(trial.Begin{}); task != nil {
			event, err := run.perform(ctx, task)
			if err != nil {
				return err
			}
			a.step(event)
		}
		a.absorb()
		_ = a.exportMetrics() // the next flush logs an error
		now := time.Now()
		if at, _ := a.state.Due(); !a.state.Underway(now) || at.After(now) || a.lock.stuck != nil || a.stopped() {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}
