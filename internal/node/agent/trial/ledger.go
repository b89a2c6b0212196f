package trial

import (
	"slices"

	"kedge/internal/protocol"
)

// MaxFailures is how often the same work may fail before the agent stops trying it.
const MaxFailures = 3

// Ledger is the part of the state that outlives the process. It holds the agent's work, complete with
// values, facts and secrets, so that it needs no server. Its JSON is a stored format.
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
	// Unpauses is the last count of local unpauses that the agent has acted on.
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
func (l Ledger) Failing() bool { return l.Trial != nil && l.Trial.Error != "" }

// Same reports whether a and b are the same work. Nil is the same as nothing.
func Same(a, b *protocol.Work) bool { return a != nil && b != nil && a.WorkID == b.WorkID }

func sameRelease(a, b *protocol.Work) bool {
	return a != nil && b != nil && a.ReleaseUUID == b.ReleaseUUID
}

// Works lists all the work in the ledger.
func (l Ledger) Works() []*protocol.Work {
	works := []*protocol.Work{l.Good, l.Current, l.Enforced}
	if l.Trial != nil {
		works = append(works, l.Trial.Work)
	}
	return slices.DeleteFunc(works, func(work *protocol.Work) bool { return work == nil })
}

// KeepsPackages reports whether work is of the release that the machine went back to. No pass of that release
// may downgrade a package, unless a rollout offers it with a new generation. Under a stay, a new generation
// may only be a retry of the release that failed.
func (l Ledger) KeepsPackages(work *protocol.Work) bool {
	if !l.Reverted || !sameRelease(work, l.Good) {
		return false
	}
	return work.Generation == l.Good.Generation || l.Trial != nil && l.Trial.Stay && Same(work, l.Trial.Work)
}
