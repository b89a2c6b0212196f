package agent

import (
	"context"
	"time"

	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// standingDrift plans the good work just before new work, whose pass cannot tell a hand edit from what it is
// there to change. Only an engine with watches is quick enough for that.
func (a *agent) standingDrift(ctx context.Context, next engine.Program) (map[string]protocol.Unit, error) {
	good := a.state.Good
	if _, quick := next.(engine.Watchable); !quick || good == nil || !a.undoable(good) || !trial.Same(a.state.Current, good) || a.state.Restoring {
		return nil, nil
	}
	program, _, err := a.load(ctx, good, nil)
	if program == nil {
		return nil, err
	}
	plan, err := a.run(ctx, good, program, engine.Options{Plan: true, NoExecution: true})
	drifted, triggered := map[string]protocol.Unit{}, triggeredBy(plan.Resources)
	for _, unit := range plan.Resources {
		if unit.State == protocol.UnitDrifted && !triggered[unit.Ref] {
			drifted[unit.Ref] = unit
		}
	}
	return drifted, err
}

// sawOverwritten returns a record for each drift that a pass of new work has changed. It says what the plan found.
func (d *drift) sawOverwritten(drifted map[string]protocol.Unit, units []protocol.Unit, now time.Time) (findings []finding) {
	for _, unit := range units {
		if found, stood := drifted[unit.Ref]; stood && repaired(unit) {
			unit.Reason, unit.Diff, unit.LocalDiff = found.Reason, found.Diff, found.LocalDiff
			findings = append(findings, d.repaired(unit, time.Time{}, now))
		}
	}
	return findings
}
