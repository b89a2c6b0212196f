package converge

import (
	"cmp"
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Probation implements engine.Probationer, but redacts nothing.
func (p *Program) Probation(ctx context.Context, options engine.Options) ([]protocol.Unit, error) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	if p.manifest.Probation == 0 {
		return nil, nil
	}
	run, err := p.begin(engine.Options{Journal: options.Journal, Leave: options.Leave})
	if err != nil {
		return nil, err
	}
	defer run.close()
	if run.journal == nil || !run.journal.Changed() {
		return nil, nil
	}
	started, supervisor, err := run.startedServices(ctx)
	if len(started) == 0 || err != nil {
		return nil, err
	}
	deaths, err := supervisor.Outlast(ctx, started, p.manifest.Probation)
	var failed []protocol.Unit
	for _, r := range started {
		if cause := deaths[r.Ref]; cause != nil {
			failed = append(failed, failedUnit(r, supervisor, cause))
		}
	}
	if len(failed) == 0 && err == nil {
		failed = run.probe(ctx, run.nodesOf(manifest.TypeCheck), false)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	for i := range failed {
		failed[i].Reason = "in probation, " + failed[i].Reason
	}
	return failed, nil
}

func failedUnit(r *manifest.Resource, provider resource.Provider, cause error) protocol.Unit {
	return protocol.Unit{Ref: r.Ref.String(), Provider: provider.Name(), Action: protocol.ActionNone, State: protocol.UnitFailed, Reason: cause.Error()}
}

// nodesOf leaves out the paused resources, and those that cannot be applied.
func (p *pass) nodesOf(kind manifest.Type) (nodes []*node) {
	for i := range p.nodes {
		if _, paused := p.leave[i]; p.nodes[i].Ref.Type == kind && p.nodes[i].Err == nil && !paused {
			nodes = append(nodes, &p.nodes[i])
		}
	}
	return nodes
}

// startedServices lists those that the journal's passes started, restarted or reloaded, by whatever means.
func (p *pass) startedServices(ctx context.Context) (started []*manifest.Resource, _ resource.Supervisor, _ error) {
	nodes := p.nodesOf(manifest.TypeService)
	if len(nodes) == 0 {
		return nil, nil, nil
	}
	provider, err := p.provider(ctx, manifest.TypeService)
	supervisor, can := provider.(resource.Supervisor)
	if resource.IsSkip(err) || !can && err == nil {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	known := servicesOf(&p.journal.History)
	for _, n := range nodes {
		was := known[n.footprint.Target]
		if was == nil {
			continue
		}
		now, err := supervisor.Observe(ctx, n.Resource)
		if err != nil {
			return nil, nil, err
		}
		if was.started || now.Has(manifest.AspectRunning) && now[resource.AspectIncarnation] != was.before[resource.AspectIncarnation] {
			started = append(started, n.Resource)
		}
	}
	return started, supervisor, nil
}

// probe runs Checks side by side, each once or else until it passes, and returns those that fail.
func (p *pass) probe(ctx context.Context, checks []*node, once bool) (failed []protocol.Unit) {
	open := p.machine.kinds[manifest.TypeCheck].Open
	if len(checks) == 0 || open == nil {
		return nil
	}
	env := *p.env
	env.Plan, env.Changed = once, nil
	provider, err := open(ctx, &env)
	if err != nil {
		return nil // the pass says why
	}
	errs := make([]error, len(checks))
	resource.Parallel(len(checks), func(i int) { _, errs[i] = provider.Look(ctx, resource.Request{Resource: checks[i].Resource}) })
	for i, err := range errs {
		if err != nil && !resource.IsSkip(err) {
			unit := failedUnit(checks[i].Resource, provider, err)
			unit.FailedBefore = p.failedBefore(checks[i])
			failed = append(failed, unit)
		}
	}
	return failed
}
