package native

import (
	"context"

	"kedge/internal/node/engine"
	"kedge/internal/node/resource/service"
	"kedge/internal/protocol"
	"kedge/internal/values"
)

// Recorded implements engine.Undoer.
func (e *Engine) Recorded(journal engine.Journal) (engine.Recorded, error) {
	return e.machine.Recorded(journal)
}

// Commit implements engine.Undoer.
func (e *Engine) Commit(journal engine.Journal) error { return e.machine.Commit(journal) }

// RestartSelf implements engine.Undoer.
func (e *Engine) RestartSelf(ctx context.Context) error { return service.RestartSelf(ctx, e.host) }

// Undo implements engine.Undoer.
func (e *Engine) Undo(ctx context.Context, journal engine.Journal, options engine.UndoOptions) (engine.Undone, error) {
	undone, err := e.machine.Undo(ctx, journal, options)
	redactor := values.NewRedactor(options.KnownSecrets...)
	redactor.Remarks(&protocol.Pass{NotUndone: undone.Remnants})
	return undone, redactor.Error(err)
}

func (p program) Probation(ctx context.Context, options engine.Options) ([]protocol.Unit, error) {
	failed, err := p.Program.Probation(ctx, options)
	p.redactor.Texts(failed)
	return failed, p.redactor.Error(err)
}
