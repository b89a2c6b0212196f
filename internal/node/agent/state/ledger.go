package state

import (
	"slices"
	"time"

	"kedge/internal/protocol"
)

// MaxFailures is how often the same work may fail before the agent stops trying it.
const MaxFailures = 3

// Ledger is the agent's work, complete with values, facts and secrets, so that it needs no server.
type Ledger struct {
	// Good is the last work that applied.
	Good *protocol.Work `json:"good"`
	// Current is the work that the machine is on: Good, or else work that was begun and not reverted.
	Current *protocol.Work `json:"current"`
	// Trial is the work on offer, from its first attempt until it applies or is withdrawn.
	Trial *Trial `json:"trial"`
	// Reverted means that the machine came back to Good from later work, whose packages must stay.
	Reverted bool `json:"reverted,omitempty"`
	// Restoring means that no whole pass has yet completed that return.
	Restoring bool               `json:"restoring,omitempty"`
	OnFailure protocol.OnFailure `json:"on_failure,omitempty"`
	Observing bool               `json:"observing,omitempty"`
	// Enforced is what Current was when the agent began to observe, which moves Current but not the machine.
	Enforced *protocol.Work `json:"enforced,omitempty"`
	// Unpauses is the last value of LocalPauses.Unpauses that the agent has acted on.
	Unpauses int `json:"unpauses,omitempty"`
	// SpentAccept is the commit that was let in by name, once it has applied.
	SpentAccept string `json:"spent_accept,omitempty"`
	// SourceProblem is why the agent cannot get new work, if it cannot.
	SourceProblem string `json:"source_problem,omitempty"`
}

// Trial is work that has yet to apply.
type Trial struct {
	Work     *protocol.Work `json:"work"`
	Failures int            `json:"failures,omitempty"`
	// Error sums up the last failure.
	Error string `json:"error,omitempty"`
	// Unfinished counts the attempts in a row that the agent did not live through.
	Unfinished int `json:"unfinished,omitempty"`
	// Withdrawn means that it is not on offer for now.
	Withdrawn bool `json:"withdrawn,omitempty"`
	Yanked    bool `json:"yanked,omitempty"`
	// Stay means that it only refreshes the release that the machine is on.
	Stay bool `json:"stay,omitempty"`
}

// Latched reports whether the agent has stopped trying.
func (t *Trial) Latched() bool { return t.Failures >= MaxFailures || t.Yanked && t.Failures > 0 }

// Failing reports whether the work on offer failed when it was last tried.
func (l *Ledger) Failing() bool { return l.Trial != nil && l.Trial.Error != "" }

// HostState is that of the last pass, which may be nil, except that a revert never hides a failure.
func (l *Ledger) HostState(last *LastPass) protocol.HostState {
	switch {
	case l.Failing():
		return protocol.HostFailed
	case last == nil:
		return protocol.HostUnknown
	}
	return last.HostState
}

// Same reports whether a and b are the same work. Nil is the same as nothing.
func Same(a, b *protocol.Work) bool { return a != nil && b != nil && a.WorkID == b.WorkID }

// Works lists all the work in the ledger.
func (l *Ledger) Works() []*protocol.Work {
	works := []*protocol.Work{l.Good, l.Current, l.Enforced}
	if l.Trial != nil {
		works = append(works, l.Trial.Work)
	}
	return slices.DeleteFunc(works, func(work *protocol.Work) bool { return work == nil })
}

// Ledger is empty before the first work.
func (s Store) Ledger() (Ledger, error) { return read[Ledger](s, ledgerFile) }

// SaveLedger replaces the ledger.
func (s Store) SaveLedger(ledger Ledger) error { return s.dir.Write(ledgerFile, ledger) }

// LastPass is the latest whole pass, by the agent or by hand, with what the agent has seen since.
type LastPass struct {
	protocol.Pass
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
}

// LastPass is nil before any pass.
func (s Store) LastPass() (*LastPass, error) { return read[*LastPass](s, lastPassFile) }

// SaveLastPass records a pass without its diffs.
func (s Store) SaveLastPass(last LastPass) error {
	last.Resources = slices.Clone(last.Resources)
	for i := range last.Resources {
		last.Resources[i].Diff = ""
	}
	return s.dir.Write(lastPassFile, last)
}
