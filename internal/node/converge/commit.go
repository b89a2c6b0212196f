package converge

import (
	"context"
	"errors"
	"fmt"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
)

// Commit implements engine.Undoer.
func (m *Machine) Commit(name engine.Journal) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	notes, _ := undo.Notes(m.state, name) // one that cannot be read is emptied all the same
	return m.commit(name, notes)
}

// commit empties the journal even if what was deferred fails, since the work is final either way.
func (m *Machine) commit(name engine.Journal, notes []undo.Note) error {
	deferred := map[manifest.Type][]*manifest.Resource{}
	for _, note := range notes {
		if stored := note.Deferred; stored != nil {
			deferred[stored.Ref.Type] = append(deferred[stored.Ref.Type], stored.Resource())
		}
	}
	var errs []error
	for kind, pruned := range deferred {
		if err := m.finish(kind, pruned); err != nil {
			errs = append(errs, fmt.Errorf("cannot finish pruning %s: %w", pruned[0].Ref, err))
		}
	}
	return errors.Join(append(errs, undo.Discard(m.state, name))...)
}

func (m *Machine) finish(kind manifest.Type, pruned []*manifest.Resource) error {
	ctx := context.Background() // a stop signal must not leave it half done
	run, err := m.beginEmpty(engine.Options{})
	if err != nil {
		return err
	}
	defer run.close()
	provider, err := run.provider(ctx, kind)
	if finisher, can := provider.(resource.Finisher); can {
		return finisher.Finish(ctx, pruned)
	}
	return err
}

// beginEmpty starts a pass with no resources, for the sake of its providers and kept copies.
func (m *Machine) beginEmpty(options engine.Options) (*pass, error) {
	options.OmitDiffs = true
	return (&Program{machine: m, manifest: &manifest.Manifest{}}).begin(options)
}
