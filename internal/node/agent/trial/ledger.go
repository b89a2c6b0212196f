package trial

import (
	"slices"
	"time"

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
	// Waiting outlasts the offer of its work, which a control plane takes back from a paused machine.
	Waiting *Waiting `json:"waiting,omitempty"`
	// Origin is the last work of another release that the machine was on, while Current is not Good.
	Origin *protocol.Work `json:"origin,omitempty"`
	// Journal is set from the first pass of new work until its changes are final or undone.
	Journal  *Journal  `json:"journal,omitempty"`
	Reversal *Reversal `json:"reversal,omitempty"`
	// Remains are kept until other work has applied.
	Remains *Remains `json:"remains,omitempty"`
	Guard   *Guard   `json:"guard,omitempty"`
	// RestartOwed means that the agent is to be restarted with no guard, as there is nothing to undo.
	RestartOwed bool `json:"restart_owed,omitempty"`
	// Reverted means that the machine came back to Good from later work, whose packages must stay.
	Reverted bool `json:"reverted,omitempty"`
	// Restoring means that no pass of Good has succeeded since that return.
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
	// Forced means that it is a reapply whose first pass has yet to begin.
	Forced bool `json:"forced,omitempty"`
	// GivenUp means that it has failed in a way that is not worth a retry.
	GivenUp bool `json:"given_up,omitempty"`
	// Restarted means that the agent has been restarted for it, and Passed is then its result.
	Restarted bool    `json:"restarted,omitempty"`
	Passed    *Result `json:"passed,omitempty"`
	// Rewrites counts the passes after such a restart that had to change the agent again.
	Rewrites int `json:"rewrites,omitempty"`
	// AnsweredAt is when the source last answered before one of its passes, if it did.
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	// ChangesAgent means that the agent has been restarted for it in any attempt, or for the work that it builds on.
	ChangesAgent bool `json:"changes_agent,omitempty"`
	// CutOff is set while it waits for the source to answer again.
	CutOff *CutOff `json:"cut_off,omitempty"`
	// Doubts counts the times that it may have cut the machine off.
	Doubts int `json:"doubts,omitempty"`
}

// Latched reports whether the agent has stopped trying.
func (t *Trial) Latched() bool {
	return t.Failures >= MaxFailures || t.Failures > 0 && (t.Yanked || t.GivenUp)
}

// Failure sums up how the work failed when it was last tried, or is empty.
func (t *Trial) Failure() string {
	if t.CutOff != nil && t.CutOff.guilty() {
		return t.CutOff.Error
	}
	return t.Error
}

// Failing reports whether the work on offer failed when it was last tried.
func (l Ledger) Failing() bool { return l.Trial != nil && l.Trial.Failure() != "" }

// clone copies all that a transition may change in place.
func (l Ledger) clone() Ledger {
	l.Trial, l.Journal, l.Reversal, l.Guard = clone(l.Trial), clone(l.Journal), clone(l.Reversal), clone(l.Guard)
	if l.Trial != nil {
		l.Trial.CutOff = clone(l.Trial.CutOff)
	}
	return l
}

// Same reports whether a and b are the same work. Nil is the same as nothing.
func Same(a, b *protocol.Work) bool { return a != nil && b != nil && a.WorkID == b.WorkID }

func sameRelease(a, b *protocol.Work) bool {
	return a != nil && b != nil && a.ReleaseUUID == b.ReleaseUUID
}

// Works lists all the work in the ledger.
func (l Ledger) Works() []*protocol.Work {
	works := []*protocol.Work{l.Good, l.Current, l.Enforced, l.Origin}
	if l.Trial != nil {
		works = append(works, l.Trial.Work)
	}
	if l.Reversal != nil {
		works = append(works, l.Reversal.Work)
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
