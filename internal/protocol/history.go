package protocol

import "time"

// ApplyResult is a stored pass.
type ApplyResult struct {
	UUID              string        `json:"uuid"`
	MachineUUID       string        `json:"machine_uuid"`
	Hostname          string        `json:"hostname"`
	ConfigReleaseUUID string        `json:"config_release_uuid"`
	Version           string        `json:"version"`
	CreatedAt         time.Time     `json:"created_at"`
	StartedAt         time.Time     `json:"started_at"`
	FinishedAt        time.Time     `json:"finished_at"`
	OverallSuccess    bool          `json:"overall_success"`
	ExitCode          int           `json:"exit_code"`
	AppliedGeneration int64         `json:"applied_generation"`
	Observed          bool          `json:"observed"`
	Outcome           Outcome       `json:"outcome"`
	HostState         HostState     `json:"host_state"`
	StateResults      []StateResult `json:"state_results"`

	Undone    bool       `json:"undone" doc:"The pass failed, and its changes were taken back, except for not_undone"`
	NotUndone []Remnant  `json:"not_undone"`
	Leftovers []Leftover `json:"leftovers" doc:"What is still on the machine, and no longer in its manifest"`
}

// StateResult is one unit of a stored pass.
type StateResult struct {
	StateID    string  `json:"state_id"`
	Result     bool    `json:"result"`
	DurationMS float64 `json:"duration_ms"`
	Comment    string  `json:"comment"`
	// ChangesJSON is a compact JSON object. A native diff is its "diff".
	ChangesJSON string    `json:"changes_json"`
	Action      Action    `json:"action"`
	State       UnitState `json:"state"`
}

// FailureGroup is one cause of failure and the machines that share it.
type FailureGroup struct {
	Ref       string   `json:"ref"`
	Reason    string   `json:"reason"`
	Machines  int      `json:"machines"`
	Hostnames []string `json:"hostnames" doc:"The first few"`

	NotUndone []Remnant `json:"not_undone,omitempty" doc:"The first few changes that stay on one or more of these machines"`
}

// Drift is a stored drift record.
type Drift struct {
	DriftRecord
	MachineUUID string `json:"machine_uuid"`
	Hostname    string `json:"hostname"`
}

// DriftSummary is the drift of a period.
type DriftSummary struct {
	Since    time.Time `json:"since"`
	Records  int       `json:"records"`
	Machines int       `json:"machines"`
	Repaired int       `json:"repaired"`
	// The durations cover the records whose start is known.
	MeanLastedMS  float64 `json:"mean_lasted_ms"`
	WorstLastedMS float64 `json:"worst_lasted_ms"`
	// Timeline divides the period into equal spans.
	Timeline []DriftSpan `json:"timeline"`
	// Resources are those that drifted most often.
	Resources []ResourceDrift `json:"resources"`
}

// DriftSpan counts the drift found from Start until the next span.
type DriftSpan struct {
	Start   time.Time `json:"start"`
	Records int       `json:"records"`
}

// ResourceDrift is the drift of one resource across the fleet.
type ResourceDrift struct {
	Ref      string `json:"ref"`
	Records  int    `json:"records"`
	Machines int    `json:"machines"`
	Fights   int    `json:"fights"`
	Restarts int    `json:"restarts" doc:"How many service restarts and commands its repairs caused"`
}

// FleetSummary is the health of the whole fleet. Retired machines are left out.
type FleetSummary struct {
	Machines     int               `json:"machines"`
	HostsByState map[HostState]int `json:"hosts_by_state"`
	Offline      int               `json:"offline"`
	Paused       int               `json:"paused"`
	Unassigned   int               `json:"unassigned"`
	// The newest release is the unyanked one with the latest commit, of those whose rollout was ever started.
	NewestReleaseUUID string `json:"newest_release_uuid"`
	NewestVersion     string `json:"newest_version"`
	HostsBehindNewest int    `json:"hosts_behind_newest"`
	// WorstRevisionLagSeconds is how far the oldest commit in use lies behind the newest release's.
	WorstRevisionLagSeconds int64 `json:"worst_revision_lag_seconds"`
	// Releases counts the machines on each release, newest first.
	Releases []ReleaseCount `json:"releases"`
}

// ReleaseCount is the machines that last applied one release. An empty UUID counts those with none.
type ReleaseCount struct {
	UUID     string `json:"uuid"`
	Version  string `json:"version"`
	Yanked   bool   `json:"yanked"`
	Machines int    `json:"machines"`
}
