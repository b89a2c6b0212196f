package protocol

import "time"

// The agent protocol is JSON over POST. Every path but PathEnroll needs the machine's certificate.
// A certificate that is unknown or belongs to a deleted machine gets 401; 429 and 503 carry Retry-After.
const (
	PathEnroll  = "/agent/v1/enroll"  // EnrollRequest → Identity
	PathRenew   = "/agent/v1/renew"   // RenewRequest → Identity
	PathPoll    = "/agent/v1/poll"    // Poll → Assignment, or 204 when the wait ends with no change
	PathReport  = "/agent/v1/report"  // Report → 204 once it is durable
	PathPreview = "/agent/v1/preview" // PreviewAnswer → 204
	PathPing    = "/agent/v1/ping"    // nothing → Pong; a server that is too old for it answers 404
)

// AgentALPN is offered by agents beside "http/1.1". The server then shows the certificate from its own
// CA, followed by that CA, and asks for theirs; browsers are never asked for one.
const AgentALPN = "kedge-agent"

// Limits of the agent protocol. An agent trims what it sends to fit them.
const (
	MaxPollWait      = 5 * time.Minute
	MaxReportBytes   = 8 << 20
	MaxReportUnits   = 20_000
	MaxReportRecords = 200 // results, and separately drift records
)

// EnrollRequest trades an enrolment token for a certificate.
type EnrollRequest struct {
	Token    string `json:"token"`
	Hostname string `json:"hostname"`
	CSR      string `json:"csr"` // PEM
}

// RenewRequest asks for a fresh certificate.
type RenewRequest struct {
	CSR string `json:"csr"` // PEM
}

// Identity is who a machine is to the control plane.
type Identity struct {
	MachineUUID string `json:"machine_uuid"`
	Hostname    string `json:"hostname"`
	Certificate string `json:"certificate"` // PEM
	CA          string `json:"ca"`          // PEM
}

// Pong shows a machine that it can reach its server.
type Pong struct {
	// UptimeMS is how long that process has been serving, which tells an outage from a fault of the machine.
	UptimeMS int64 `json:"uptime_ms"`
}

// Poll asks for the assignment, waiting while it still has the given ETag.
type Poll struct {
	ETag        string      `json:"etag"`
	WaitSeconds int         `json:"wait_seconds"`
	Status      AgentStatus `json:"status"`
}

// AgentStatus is what a machine says of itself. The agent polls again whenever it changes.
type AgentStatus struct {
	// ReleaseUUID is the release that it enforces from disk, if any.
	ReleaseUUID string `json:"release_uuid,omitempty"`
	// OfferedAtMS is the latest of any work that it holds, by which a server can tell that it has lost history.
	OfferedAtMS int64 `json:"offered_at_ms,omitempty"`
	// Restoring means that it is going back to that release, and no pass of it has succeeded since.
	Restoring bool `json:"restoring,omitempty"`
	// PauseConfirmed means that it has stored the server's pause and no engine is running.
	PauseConfirmed   bool     `json:"pause_confirmed,omitempty"`
	LocalPause       bool     `json:"local_pause,omitempty"`
	LocalPauseReason string   `json:"local_pause_reason,omitempty"`
	PausedResources  []string `json:"paused_resources,omitempty"`
	Observing        bool     `json:"observing,omitempty"`
	BootID           string   `json:"boot_id,omitempty"`
	Version          string   `json:"version,omitempty"`
	// Features lists what the agent can do that the first one could not.
	Features []Feature `json:"features,omitempty"`
}

// Feature is an ability that not every agent has.
type Feature string

// FeaturePrune means that the agent heeds Work.Prune.
const FeaturePrune Feature = "prune"

// Assignment is what a machine is told to run.
type Assignment struct {
	// ETag covers everything but the pull credentials.
	ETag string `json:"etag"`
	// Work is nil when the machine should keep exactly what it has.
	Work *Work `json:"work,omitempty"`
	// Pull is nil when Work only refreshes a release that the machine already has.
	Pull *Pull `json:"pull,omitempty"`
	// Yanked lists withdrawn releases that the machine has or was offered. It stops retrying them.
	Yanked      []string      `json:"yanked,omitempty"`
	Paused      bool          `json:"paused"`
	PauseReason string        `json:"pause_reason,omitempty"`
	OnFailure   OnFailure     `json:"on_failure,omitempty"`
	Preview     *PreviewOrder `json:"preview,omitempty"`
}

// WorkID identifies a piece of work. A result counts only for the work that it names.
type WorkID struct {
	ReleaseUUID string `json:"release_uuid"`
	// ValuesHash changes with any of the work's values, facts, labels and secrets.
	ValuesHash string `json:"values_hash"`
	Generation int64  `json:"generation"`
}

// Work is a release and everything that an engine needs to apply it on one machine.
type Work struct {
	WorkID
	Artifact Artifact `json:"artifact"`
	Hostname string   `json:"hostname"`
	// Values already have their references to secrets and variables expanded.
	Values Values `json:"values,omitempty"`
	Facts  Values `json:"facts,omitempty"`
	// SecretValues has the keys of each value that holds a secret. It is nil from a server that is too old to say.
	SecretValues [][]string `json:"secret_values,omitzero"`
	// Labels go over those of the machine's Host document.
	Labels map[string]string `json:"labels,omitempty"`
	// Secrets are those that the values or the manifest name.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Prune means that an operator has asked, with this generation, for the machine's leftovers to be removed.
	Prune bool `json:"prune,omitempty"`
	// Retry means that the generation was raised to try failed work again. Unlike a reapply, that forgives nothing.
	Retry bool `json:"retry,omitempty"`
	// NoRevert means that the values it replaces must not come back, even if it fails.
	NoRevert bool `json:"no_revert,omitempty"`
	// OfferedAtMS is when the server recorded the offer, in Unix milliseconds by its own clock.
	OfferedAtMS int64 `json:"offered_at_ms,omitempty"`
}

// Artifact describes a release's tarball.
type Artifact struct {
	Version     string    `json:"version"`
	Engine      Engine    `json:"engine"`
	SHA256      string    `json:"sha256"` // hex
	Size        int64     `json:"size"`
	GitSHA      string    `json:"git_sha"`
	CommittedAt time.Time `json:"committed_at"`
}

// Pull lets a machine fetch one tarball for a short time. Polling with no ETag gets a fresh one.
type Pull struct {
	// URL is the blob in an OCI registry. A bare path means the control plane's own.
	URL   string `json:"url"`
	Token string `json:"token"`
}

// PreviewOrder asks a machine to plan some work, once, and change nothing.
type PreviewOrder struct {
	UUID string `json:"uuid"`
	Work Work   `json:"work"`
	Pull Pull   `json:"pull"`
	// AllowExecution lets the plan run commands from the release.
	AllowExecution bool `json:"allow_execution"`
}

// PreviewAnswer is a machine's plan, without the units that would not change.
type PreviewAnswer struct {
	UUID  string `json:"uuid"`
	Units []Unit `json:"units"`
}

// Report delivers queued records, oldest first. The server ignores one whose ID it has seen.
type Report struct {
	Results []Result      `json:"results,omitempty"`
	Drift   []DriftRecord `json:"drift,omitempty"`
}

// Result is one whole pass.
type Result struct {
	ID string `json:"id"`
	WorkID
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	// Observed means that the pass only looked, so it is no proof that the work was applied.
	Observed bool `json:"observed,omitempty"`
	// Latched means that the work has failed, and the agent has stopped trying it.
	Latched  bool `json:"latched,omitempty"`
	ExitCode int  `json:"exit_code"`
	// Pass has no units when it was a drift run that found nothing.
	Pass Pass `json:"pass"`
}

// DriftRecord is one resource found changed behind Kedge's back.
type DriftRecord struct {
	ID      string    `json:"id"`
	Ref     string    `json:"ref"`
	Reason  string    `json:"reason"`
	Diff    string    `json:"diff,omitempty"`
	FoundAt time.Time `json:"found_at"`
	// LastedMS is nil when the start of the drift is unknown or it is not over.
	LastedMS *float64 `json:"lasted_ms"`
	Repaired bool     `json:"repaired"`
	// Fight means that something keeps changing the resource back.
	Fight bool `json:"fight,omitempty"`
	// Restarted is what the repair cost: the services and commands that it triggered.
	Restarted []string `json:"restarted,omitempty"`
	Kept      string   `json:"kept,omitempty"`
}
