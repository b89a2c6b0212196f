package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// undoPatience is how long the report of a failure waits to say what was undone.
const undoPatience = 10 * time.Second

// tasks performs the state machine's tasks under one hold of the pass lock, and keeps what each leaves for the next.
type tasks struct {
	*agent
	// program is the work on trial, loaded.
	program engine.Program
	// drifted is what differed from the good work just before, by reference.
	drifted map[string]protocol.Unit
	// witness is nil unless a connection was opened before its pass.
	witness *witness
	// onlyWitness means that it has worked while no new connection did.
	onlyWitness bool
}

// end is called before the pass lock is let go.
func (t *tasks) end(ctx context.Context) {
	t.step(trial.Interrupted{})
	if t.onlyWitness {
		t.witness.deliver(ctx)
	}
	t.witness.close()
}

// perform returns the event that ends a task. See call for its error.
func (t *tasks) perform(ctx context.Context, task trial.Task) (trial.Event, error) {
	if _, confirm := task.(trial.Confirm); confirm {
		defer t.inbox.interruptOnYank(t.state.Yankable())()
		confirmed, err := t.confirm(ctx, t.witness)
		t.onlyWitness = confirmed.OldWorked
		return confirmed, err
	}
	ctx, cancel := t.withTimeLimit(ctx)
	defer cancel()
	switch task := task.(type) {
	case trial.Load:
		return t.loadTrial(ctx, task)
	case trial.Apply:
		return t.apply(ctx, task)
	case trial.Probation:
		defer t.inbox.interruptOnYank(t.state.Yankable())()
		return t.probation(ctx, task)
	case trial.Undo:
		return t.undo(ctx, task)
	case trial.Commit:
		if err := t.commit(); err != nil {
			t.Log.Error("cannot drop the records for an undo", "error", err)
		}
		return trial.Committed{}, nil
	case trial.Restart:
		return t.restart(ctx, task), nil
	case trial.Maintain:
		return t.maintain(ctx, task)
	}
	panic(fmt.Sprintf("the agent has no task %T", task))
}

func (t *tasks) loadTrial(ctx context.Context, task trial.Load) (trial.Event, error) {
	t.metrics.Update(func(m *metrics.Values) { m.Attempted = task.Work.Artifact })
	if task.NewJournal {
		if err := t.commit(); err != nil {
			return trial.Loaded{Failure: new(protocol.FailedPass(task.Work.Hostname, "undo", err))}, nil
		}
	}
	program, failure, err := t.load(ctx, task.Work, task.Previous)
	if err != nil {
		return nil, err
	}
	if program == nil {
		if task.First {
			t.metrics.Refuse(metrics.RefusedInvalid)
		}
		return trial.Loaded{Failure: &failure}, nil
	}
	if paused, err := t.pausedChanges(ctx, program); len(paused) > 0 || err != nil {
		return trial.Loaded{Paused: paused}, err
	}
	if t.drifted, err = t.standingDrift(ctx, program); err != nil {
		return nil, err
	}
	t.witness.close()
	t.program, t.witness, t.onlyWitness = program, t.newWitness(ctx), false
	return trial.Loaded{Undoable: t.undoable(task.Work), SourceAnswers: t.witness != nil}, nil
}

// pausedChanges lists the paused resources that a program has otherwise than the last good work.
func (a *agent) pausedChanges(ctx context.Context, program engine.Program) ([]string, error) {
	watchable, can := program.(engine.Watchable)
	if !can || len(a.pauses.Resources) == 0 || a.state.Good == nil {
		return nil, nil
	}
	good, _, err := a.load(ctx, a.state.Good, nil)
	return watchable.Alters(good, slices.Sorted(maps.Keys(a.pauses.Resources))), err
}

func (t *tasks) apply(ctx context.Context, task trial.Apply) (trial.Event, error) {
	t.follow(t.program)
	var earlier, interrupted engine.Recorded
	// The reading after the pass logs an error.
	switch tried := t.state.Trial; {
	case !t.undoable(task.Work):
	case tried.Restarted:
		earlier, _ = t.undoer().Recorded(engine.AgentJournal)
	case tried.Passed == nil && tried.Failures == 0:
		interrupted, _ = t.undoer().Recorded(engine.AgentJournal)
	}
	pass, err := t.run(ctx, task.Work, t.program, task.Options)
	if err != nil {
		return nil, err
	}
	t.followChanges(pass)
	t.record(t.drift.sawOverwritten(t.drifted, pass.Resources, time.Now()))
	applied := trial.Applied{Pass: withEarlierChanges(pass, interrupted.Refs), Changed: slices.ContainsFunc(pass.Resources, protocol.Unit.Changed)}
	if !t.undoable(task.Work) || t.lock.stuck != nil {
		applied.Changed = applied.Changed || pass.Outcome == protocol.OutcomeFailed // it may have got half way
		return applied, nil
	}
	recorded, err := t.undoer().Recorded(engine.AgentJournal)
	if err != nil {
		t.Log.Error("cannot read what the pass has recorded", "error", err)
	}
	applied.Changed = applied.Changed || recorded.Changed || err != nil
	applied.Restart = t.changesSelf(recorded)
	if fresh := recorded.Paths[min(len(earlier.Paths), len(recorded.Paths)):]; len(fresh) > 0 {
		applied.Rewrote = t.changesSelf(engine.Recorded{Changed: true, Paths: fresh})
	}
	return applied, nil
}

// withEarlierChanges adds what an interrupted pass has changed, since that has had no result of its own.
func withEarlierChanges(pass protocol.Pass, refs []string) protocol.Pass {
	slices.Sort(refs)
	for i, unit := range pass.Resources {
		if _, changed := slices.BinarySearch(refs, unit.Ref); changed && quiet(unit) {
			pass.Resources[i].Action, pass.Resources[i].Reason = protocol.ActionUpdate, "changed by a pass that was interrupted"
			if pass.Outcome != protocol.OutcomeFailed {
				pass.Outcome = protocol.OutcomeChanged
			}
		}
	}
	return pass
}

func (t *tasks) probation(ctx context.Context, task trial.Probation) (trial.Event, error) {
	probationer, ok := t.program.(engine.Probationer)
	if !ok {
		return trial.Watched{}, nil
	}
	options := engine.Options{Journal: engine.AgentJournal, Leave: t.pauses.Leave()}
	pass, err := t.call(ctx, task.Work, probationStep, func() (protocol.Pass, error) {
		failed, err := probationer.Probation(ctx, options)
		return protocol.NewPass(task.Work.Hostname, "", failed, false), err
	})
	inconclusive := slices.ContainsFunc(pass.Resources, func(unit protocol.Unit) bool { return unit.Ref == probationStep })
	return trial.Watched{Failed: pass.Resources, Inconclusive: inconclusive}, err
}

// probationStep names the unit of a probation that has come to no verdict.
const probationStep = "probation"

func (a *agent) undo(ctx context.Context, task trial.Undo) (trial.Event, error) {
	undoer := a.undoer()
	if undoer == nil {
		return trial.Undone{}, nil
	}
	options := engine.UndoOptions{Downgrade: task.Downgrade, Leave: a.pauses.Leave(), KnownSecrets: a.knownSecrets(task.Work)}
	var undone engine.Undone
	undoing := beginCall(func() (_ protocol.Pass, err error) {
		undone, err = undoer.Undo(ctx, engine.AgentJournal, options)
		return protocol.Pass{}, err
	})
	select {
	case <-undoing.returned:
	case <-time.After(undoPatience):
		a.step(trial.Delayed{})
	}
	pass, err := a.await(ctx, task.Work, "undo", undoing)
	if err != nil {
		return nil, err
	}
	if pass.Outcome == protocol.OutcomeFailed {
		a.Log.Error("the undo failed", "error", pass.Resources[0].Reason)
		return trial.Undone{Error: clip(pass.Resources[0].Reason, maxRemarkBytes)}, nil
	}
	remnants := outgoingRemnants(undone.Remnants, a.redactor(task.Work))
	for _, remnant := range remnants {
		a.Log.Warn("a change was not undone", "resource", remnant.Ref, "reason", remnant.Reason)
	}
	return trial.Undone{Remnants: remnants, Restart: undone.RestartSelf || task.Restarted}, nil
}

func (a *agent) commit() error {
	if undoer := a.undoer(); undoer != nil {
		return undoer.Commit(engine.AgentJournal)
	}
	return nil
}

// undoer is the engine that keeps the journal, or nil. It undoes its passes whichever engine ran last.
func (a *agent) undoer() engine.Undoer {
	undoer, _ := a.Engines[protocol.EngineNative].(engine.Undoer)
	return undoer
}

func (a *agent) undoable(work *protocol.Work) bool {
	return work.Artifact.Engine == protocol.EngineNative && a.undoer() != nil
}
