package converge

import (
	"errors"
	"fmt"

	"kedge/internal/node/engine"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
)

// attemptJournal records a single change, in a pass that has no journal of its own.
const attemptJournal engine.Journal = "attempt"

// Attempt implements resource.Files.
func (f *files) Attempt(change func(*resource.Env) error) error {
	if f.pass.journal != nil {
		return change(f.pass.env)
	}
	journal, err := f.pass.machine.beginAttempt()
	if err != nil {
		return resource.Untouched{Err: err}
	}
	defer f.pass.machine.endAttempt()
	defer journal.Close()
	env := *f.pass.env
	env.Host, env.State = f.host.Witnessed(journal.Machine()), f.state.Witnessed(journal.State())
	if err = change(&env); err == nil {
		return nil
	}
	journal.End(undo.Outcome{})
	var back undo.Progress
	unfinished := journal.PutBack(&back, true, func(string) error { return nil })
	if len(back.Remnants) > 0 {
		unfinished = errors.New(back.Remnants[0].Reason)
	}
	if unfinished != nil {
		return fmt.Errorf("%s; and it is only partly put back: %w", err.Error(), unfinished) // no longer Untouched
	}
	return resource.Untouched{Err: err}
}

func (m *Machine) beginAttempt() (*undo.Journal, error) {
	if err := undo.Discard(m.state, attemptJournal); err != nil {
		return nil, err
	}
	journal, err := undo.Open(m.host, m.state, attemptJournal)
	if err != nil {
		return nil, err
	}
	if err := journal.Begin(&undo.Step{}); err != nil {
		journal.Close()
		return nil, err
	}
	return journal, nil
}

// endAttempt also drops the record of one that was killed: the next pass builds on what that did.
func (m *Machine) endAttempt() {
	if undo.Exists(m.state, attemptJournal) {
		_ = undo.Discard(m.state, attemptJournal) // the next pass tries again
	}
}
