package converge

import (
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// Run implements engine.Program, but redacts nothing. A pass with engine.ApplyJournal ends with its own
// commit or undo.
func (p *Program) Run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	if !options.Plan && options.Only == nil {
		if err := p.machine.closeKilledApply(ctx, options); err != nil {
			return protocol.Pass{}, err
		}
	}
	run, err := p.begin(options)
	if err != nil {
		return protocol.Pass{}, err
	}
	defer run.close()
	if err := run.takeStock(ctx); err != nil {
		return protocol.Pass{}, err
	}
	var result protocol.Pass
	if options.Only != nil {
		for step := run.wanted.next(p); step != nil; step = run.wanted.next(p) {
			run.step(ctx, step)
		}
		result = run.end()
	} else {
		result = run.whole(ctx)
	}
	switch {
	case run.journal == nil:
	case options.Journal == engine.ApplyJournal:
		return run.conclude(ctx, result)
	case run.env.RestartHeld:
		err = run.journal.Note(undo.Note{RestartSelf: true})
	}
	return result, err
}

func (p *pass) whole(ctx context.Context) protocol.Pass {
	if p.inventory != nil {
		if err := p.sortDepartures(ctx); err != nil {
			return protocol.FailedPass(p.manifest.Host, "prune", err)
		}
	}
	if !p.env.Plan {
		p.clearStagedSecrets()
		p.machine.endAttempt()
	}
	p.ledger.forgive(p.Program, p.options)
	p.pruneEarly(ctx)
	p.closeProvider(manifest.TypeService) // a package may have the init system executed anew
	p.runSteps(ctx)
	p.pruneLate(ctx)
	p.recheck(ctx, p.steps)
	p.clearLitter()
	return p.end()
}

// closeKilledApply finishes the undo that a killed kedge apply --atomic had begun. If that was still in its
// pass, another one carries on with its journal, and any other pass builds on what it did.
func (m *Machine) closeKilledApply(ctx context.Context, options engine.Options) error {
	if !undo.Exists(m.state, engine.ApplyJournal) {
		return nil
	}
	journal, err := undo.Open(m.host, m.state, engine.ApplyJournal)
	switch {
	case err != nil:
	case journal.Undoing():
		_, err = m.undo(ctx, engine.ApplyJournal, engine.UndoOptions{Leave: options.Leave})
	default:
		if err = journal.ClearScratch(); err == nil && options.Journal != engine.ApplyJournal {
			err = m.commit(engine.ApplyJournal, journal.Notes)
		}
	}
	return err
}

// conclude commits a pass by hand, or undoes it.
func (p *pass) conclude(ctx context.Context, result protocol.Pass) (protocol.Pass, error) {
	p.journal.Close()
	if !result.CallsForUndo() {
		p.env.HoldRestart = false
		return result, p.machine.commit(engine.ApplyJournal, p.journal.Notes)
	}
	// A pass that was stopped has failed too, and its undo must not be.
	undone, err := p.machine.undo(context.WithoutCancel(ctx), engine.ApplyJournal, engine.UndoOptions{Leave: p.options.Leave})
	result.Undone, result.NotUndone, result.Leftovers = err == nil, undone.Remnants, nil
	return result, err
}
