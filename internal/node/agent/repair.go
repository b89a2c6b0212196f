package agent

import (
	"context"
	"slices"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
	"kedge/internal/node/resource/software"
	"kedge/internal/protocol"
)

// repair makes a pass over the resources that events point at. An event is a hint; the pass finds the truth.
func (a *agent) repair(ctx context.Context) error {
	ctx, cancel := a.withTimeLimit(ctx)
	defer cancel()
	started := time.Now()
	if software.Busy(a.machine) != "" {
		a.drift.postpone(started.Add(a.beat()))
		return nil
	}
	hinted, onlyLook := a.drift.due(started)
	options := engine.Options{
		Plan: onlyLook || a.Observe,
		Only: slices.DeleteFunc(slices.Clone(hinted), func(ref string) bool {
			_, paused := a.pauses.Resources[ref]
			return paused
		}),
	}
	if !options.Plan {
		options.Leave = a.drift.handledServices()
	}
	var pass protocol.Pass
	if len(options.Only) > 0 {
		var err error
		if pass, err = a.run(ctx, a.state.Current, a.watches.program, options); err != nil {
			return err
		}
	}
	a.record(a.drift.sawSome(hinted, pass.Resources, onlyLook, time.Now()))
	if pass.Outcome == protocol.OutcomeFailed {
		a.Log.Warn("a repair failed", "error", trial.FirstFailure(pass))
	}

	pass.Resources = slices.DeleteFunc(pass.Resources, func(unit protocol.Unit) bool {
		return a.drift.retrying(unit) || a.health.fighting(unit.Ref)
	})
	a.see(pass, started)
	return nil
}

// see brings the view up to date with a partial pass, and reports a change of the host's state.
func (a *agent) see(pass protocol.Pass, started time.Time) {
	was := a.view
	if a.view = was.with(pass, a.health.crashing()); a.view == was {
		return
	}
	a.flushSoon()
	if a.view.HostState != was.HostState && !a.state.MasksFailure() {
		now := a.view.Pass
		now.Resources, now.Leftovers = notable(now.Resources), nil
		a.report(trial.Result{Work: a.state.Current, Pass: now, StartedAt: started}, a.Observe)
	}
}

// record logs drift, and leaves it for the next flush.
func (a *agent) record(findings []finding) {
	for _, found := range findings {
		a.disk.unlogged = append(a.disk.unlogged, found.DriftRecord)
		if found.localDiff {
			found.Diff = ""
		}
		a.disk.unqueued = append(a.disk.unqueued, found.DriftRecord)
		if found.Repaired {
			a.metrics.Update(func(m *metrics.Values) { m.Repairs++ })
		}
		a.Log.Info("drift", "resource", found.Ref, "reason", found.Reason, "repaired", found.Repaired, "fight", found.Fight)
	}
}

// queueDrift packs the new drift records into reports that fit the protocol's limits.
func (a *agent) queueDrift() {
	// JSON spends at most six bytes on one.
	const room = protocol.MaxReportBytes / 8
	var batch []protocol.DriftRecord
	size := 0
	for i, record := range a.disk.unqueued {
		batch, size = append(batch, record), size+len(record.Diff)+len(record.Reason)
		if len(batch) == protocol.MaxReportRecords || size > room || i == len(a.disk.unqueued)-1 {
			a.queue(protocol.Report{Drift: batch})
			batch, size = nil, 0
		}
	}
	a.disk.unqueued = nil
}
