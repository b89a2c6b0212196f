package protocol

import "slices"

// Action is what a pass did, or would do, to a unit.
type Action string

// The actions.
const (
	ActionNone   Action = "none"
	ActionCreate Action = "create"
	ActionUpdate Action = "update"
	ActionRemove Action = "remove"
	ActionSkip   Action = "skip"
)

// UnitState is how a pass left a unit.
type UnitState string

// The unit states.
const (
	UnitConverged UnitState = "converged"
	UnitDrifted   UnitState = "drifted"
	UnitFailed    UnitState = "failed"
	UnitBlocked   UnitState = "blocked"
	UnitSkipped   UnitState = "skipped"
)

// Outcome sums up a pass.
type Outcome string

// The outcomes.
const (
	OutcomeConverged Outcome = "converged"
	OutcomeChanged   Outcome = "changed"
	OutcomeDrifted   Outcome = "drifted"
	OutcomeFailed    Outcome = "failed"
)

// HostState is how a pass left the machine.
type HostState string

// The host states.
const (
	HostFailed         HostState = "failed"
	HostDegraded       HostState = "degraded"
	HostDrifted        HostState = "drifted"
	HostAwaitingReboot HostState = "awaiting-reboot"
	HostConverged      HostState = "converged"
	HostUnknown        HostState = "unknown"
)

// HostStates lists the host states, worst first.
var HostStates = []HostState{HostFailed, HostDegraded, HostDrifted, HostAwaitingReboot, HostConverged, HostUnknown}

// Pass is one run of any engine, as `kedge apply --json` prints it.
type Pass struct {
	Host      string    `json:"host"`
	Digest    string    `json:"digest"`
	Outcome   Outcome   `json:"outcome"`
	HostState HostState `json:"host_state"`
	Resources []Unit    `json:"resources"`
	// Leftovers are on the machine still, and in its manifest no longer. Only the native engine knows of them.
	Leftovers []Leftover `json:"leftovers,omitzero"`
	// Undone means that the pass failed and its changes were taken back, except for NotUndone.
	Undone    bool      `json:"undone,omitempty"`
	NotUndone []Remnant `json:"not_undone,omitempty"`
	// ExitCode is the status of the program that made the pass, if one did and it exited by itself.
	ExitCode int `json:"-"`
}

// Leftover is a resource that has left the manifest and was not pruned.
type Leftover struct {
	Ref string `json:"ref"`
	// Reason says what stays, and why.
	Reason string `json:"reason"`
	// New means that it left with this very pass.
	New bool `json:"new,omitempty"`
}

// Remnant is a change of failed work that was not undone.
type Remnant struct {
	Ref    string `json:"ref"`
	Reason string `json:"reason"`
}

// Unit is the result for one resource, Salt state or Ansible task.
type Unit struct {
	Ref      string    `json:"ref"`
	Provider string    `json:"provider"`
	Action   Action    `json:"action"`
	State    UnitState `json:"state"`
	// Reason says what differed, or why the unit failed or was skipped. It never quotes file content.
	Reason string `json:"reason"`
	// Diff is a unified diff, or another engine's account of its changes. It is never sensitive.
	Diff       string  `json:"diff"`
	DurationMS float64 `json:"duration_ms"`
	// Triggers are the services and commands that this change restarted, reloaded or ran, or would.
	Triggers []string `json:"triggers,omitempty"`
	// Kept is where the machine keeps the content that this change displaced.
	Kept string `json:"kept,omitempty"`
	// LocalDiff means that Diff shows content which must not leave the machine.
	LocalDiff bool `json:"-"`
	// FailedBefore marks a failed Check that was failing before the work changed anything.
	FailedBefore bool `json:"-"`
}

// Changed reports whether the pass changed the unit or, in a plan, would.
func (u Unit) Changed() bool { return u.Action != ActionNone && u.Action != ActionSkip }

// NewPass sums up units, the same way for every engine.
func NewPass(host, digest string, units []Unit, awaitsReboot bool) Pass {
	seen, changed := map[UnitState]bool{}, false
	for _, unit := range units {
		seen[unit.State] = true
		changed = changed || unit.Changed() && unit.State == UnitConverged
	}
	pass := Pass{Host: host, Digest: digest, Outcome: OutcomeConverged, HostState: HostConverged, Resources: units}
	if units == nil {
		pass.Resources = []Unit{}
	}
	switch {
	case seen[UnitFailed] || seen[UnitBlocked]:
		pass.Outcome, pass.HostState = OutcomeFailed, HostFailed
		return pass
	case changed:
		pass.Outcome = OutcomeChanged
	case seen[UnitDrifted]:
		pass.Outcome = OutcomeDrifted
	}
	switch {
	case seen[UnitSkipped]:
		pass.HostState = HostDegraded
	case seen[UnitDrifted]:
		pass.HostState = HostDrifted
	case awaitsReboot:
		pass.HostState = HostAwaitingReboot
	}
	return pass
}

// FailedPass is a pass that failed before it reached any resource. Its one unit is named after the step.
func FailedPass(host, step string, cause error) Pass {
	return NewPass(host, "", []Unit{{Ref: step, Action: ActionNone, State: UnitFailed, Reason: cause.Error()}}, false)
}

// CallsForUndo reports whether the pass failed in more than Checks that were failing already.
func (p Pass) CallsForUndo() bool {
	return p.Outcome == OutcomeFailed && !OnlyFailedBefore(p.Resources)
}

// OnlyFailedBefore reports whether units have failed, and all of them were failing before the work.
func OnlyFailedBefore(units []Unit) bool {
	failed := func(u Unit) bool { return u.State == UnitFailed }
	news := func(u Unit) bool { return failed(u) && !u.FailedBefore }
	return slices.ContainsFunc(units, failed) && !slices.ContainsFunc(units, news)
}
