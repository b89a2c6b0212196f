package agent

import (
	"context"
	"fmt"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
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
		case trial.Finished:
			a.finishAttempt(effect)
		case trial.Report:
			a.report(effect.Work, effect.Pass, effect.StartedAt)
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
	}
}

// advance is the job that performs the state machine's tasks, for as long as they belong together.
func (a *agent) advance(ctx context.Context) error {
	run := &tasks{agent: a}
	for {
		if task := a.step(trial.Begin{}); task != nil {
			event, err := run.perform(ctx, task)
			if err != nil {
				a.step(trial.Interrupted{})
				return err
			}
			a.step(event)
		}
		if !a.state.Underway() {
			return nil
		}
	}
}

// tasks holds what one task leaves for the next.
type tasks struct {
	*agent
	// program is the work on trial, loaded.
	program engine.Program
}

// perform returns the event that ends a task. See call for its error.
func (t *tasks) perform(ctx context.Context, task trial.Task) (trial.Event, error) {
	switch task := task.(type) {
	case trial.Load:
		return t.loadTrial(ctx, task)
	case trial.Apply:
		return t.apply(ctx, task)
	case trial.Maintain:
		return t.maintain(ctx, task)
	}
	panic(fmt.Sprintf("the agent has no task %T", task))
}

func (t *tasks) loadTrial(ctx context.Context, task trial.Load) (trial.Event, error) {
	t.metrics.Update(func(m *metrics.Values) { m.Attempted = task.Work.Artifact })
	program, failure, err := t.load(ctx, task.Work)
	if t.program = program; program != nil || err != nil {
		return trial.Loaded{}, err
	}
	if task.First {
		t.metrics.Refuse(metrics.RefusedInvalid)
	}
	return trial.Loaded{Failure: &failure}, nil
}

func (t *tasks) apply(ctx context.Context, task trial.Apply) (trial.Event, error) {
	t.follow(t.program)
	pass, err := t.run(ctx, task.Work, t.program, engine.Options{})
	if err != nil || pass.Outcome == protocol.OutcomeFailed {
		t.follow(nil)
	}
	return trial.Applied{Pass: pass}, err
}
