package protocol

import "time"

// Every request that edits values, a secret, a variable or a machine takes these query parameters. They go on
// POST, PATCH and DELETE of the account, environments, rings, roles, secrets and variables, and PATCH of a machine.
const (
	// QueryImmediate set to true makes the change skip waves and gates.
	QueryImmediate = "immediate"
	// QueryPreview set to true stores nothing, and has the machines that the edit would alter plan it.
	QueryPreview = "preview"
	// QueryAllowExecution is PreviewRequest.AllowExecution for QueryPreview.
	QueryAllowExecution = "allow_execution"
)

// Such a request answers with the object as it is, or would be, and with one of these headers. It has neither if it
// edits nothing that machines are given.
const (
	// HeaderChange is the Number of the Change that the edit started.
	HeaderChange = "Kedge-Change"
	// HeaderPreview is the UUID of the Preview that QueryPreview started.
	HeaderPreview = "Kedge-Preview"
)

// ChangeState is where a change is in its life.
type ChangeState string

// The change states.
const (
	ChangeRunning    ChangeState = "running"
	ChangeHalted     ChangeState = "halted"
	ChangeCompleted  ChangeState = "completed"
	ChangeSuperseded ChangeState = "superseded"
	ChangeUndone     ChangeState = "undone"
)

// ChangeStates lists the change states.
var ChangeStates = []ChangeState{ChangeRunning, ChangeHalted, ChangeCompleted, ChangeSuperseded, ChangeUndone}

// Change is an edit on its way to the machines that it alters.
//
//	GET  PathChanges                  → []Change, newest first; takes status, search, limit and offset
//	GET  PathChanges/{number}         → Change; the number may be LatestChange
//	POST PathChanges/{number}/undo    → Change
//	POST PathChanges/{number}/retry   → Change
//	POST PathChanges/{number}/approve → Change; takes the same body as a rollout's
type Change struct {
	Number    int64       `json:"number"`
	UUID      string      `json:"uuid" doc:"The subject of its events"`
	Status    ChangeState `json:"status" enum:"running,halted,completed,superseded,undone"`
	Reason    string      `json:"reason" doc:"Why it was halted or superseded"`
	Actor     string      `json:"actor"`
	Immediate bool        `json:"immediate"`

	Layer    string   `json:"layer" doc:"What was edited" example:"ring web"`
	Keys     []string `json:"keys" doc:"The first 20 of the keys that it edited, sorted" example:"nginx.workers"`
	KeyCount int      `json:"key_count"`

	ActiveEnvironment  string   `json:"active_environment"`
	PassedEnvironments []string `json:"passed_environments" doc:"Without those in which it altered nothing"`
	AwaitingApproval   bool     `json:"awaiting_approval"`
	Gates              Gates    `json:"gates" doc:"The gates that hold it now"`
	StallReason        string   `json:"stall_reason" doc:"Empty while machines are at work"`
	Blocked            bool     `json:"blocked" doc:"It is running, and cannot move until somebody repairs, unpauses or brings back a machine"`

	Altered      int                   `json:"altered" doc:"How many machines it alters"`
	Machines     StateCounts           `json:"machines" doc:"Those machines by state; as they last were, once it has ended"`
	Environments []EnvironmentProgress `json:"environments" doc:"The environments and rings that have such machines, in promotion order"`
	Failures     []FailureGroup        `json:"failures" doc:"The first few causes"`

	CreatedAt  time.Time  `json:"created_at"`
	FinishedAt *time.Time `json:"finished_at"`
}

// LatestChange stands for the change that was made last.
const LatestChange = "latest"

// WaitingChange is a change that is stored, and that a machine has not been given.
type WaitingChange struct {
	Number int64       `json:"number"`
	Status ChangeState `json:"status" enum:"running,halted"`
	Layer  string      `json:"layer"`
	Keys   []string    `json:"keys" doc:"As in the change"`
	// Values are those of the machine's merged values that the change would alter, with secrets masked.
	// One that it would remove has no layer.
	Values []ValueSource `json:"values"`
}
