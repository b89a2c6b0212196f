package state

import (
	"slices"
	"time"

	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

// HostState is that of the last pass, which may be nil, except that a revert never hides a failure.
func HostState(ledger trial.Ledger, last *LastPass) protocol.HostState {
	switch {
	case ledger.Failing():
		return protocol.HostFailed
	case last == nil:
		return protocol.HostUnknown
	case ledger.Restoring && !ledger.Observing && last.HostState != protocol.HostFailed:
		return protocol.HostDrifted // that pass was of other work
	}
	return last.HostState
}

// Ledger is empty before the first work.
func (s Store) Ledger() (trial.Ledger, error) { return read[trial.Ledger](s, ledgerFile) }

// SaveLedger replaces the ledger.
func (s Store) SaveLedger(ledger trial.Ledger) error { return s.dir.Write(ledgerFile, ledger) }

// LastPass is the latest whole pass, by the agent or by hand, with what the agent has seen since.
type LastPass struct {
	protocol.Pass
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	// Crashing lists the services that are in a crash fight, which a restart of the agent does not end.
	Crashing []string `json:"crashing,omitempty"`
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
