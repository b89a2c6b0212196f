package state

import (
	"cmp"
	"errors"
	"time"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

// Status is all that a machine can say of itself. It holds no value and no secret.
type Status struct {
	HostState    protocol.HostState `json:"host_state"`
	AgentRunning bool               `json:"agent_running"`
	Observing    bool               `json:"observing"`
	// Enrollment is nil on a machine with no control plane.
	Enrollment *Enrollment `json:"enrollment"`
	// Release is the one that the agent enforces.
	Release *protocol.Artifact `json:"release"`
	Failing *Failing           `json:"failing"`
	Pauses  struct {
		Server    *Pause           `json:"server"`
		Machine   *Pause           `json:"machine"`
		Resources map[string]Pause `json:"resources"`
	} `json:"pauses"`
	SourceProblem string    `json:"source_problem"`
	QueuedReports int       `json:"queued_reports"`
	LastPass      *LastPass `json:"last_pass"`
}

// Enrollment is the public part of a machine's identity.
type Enrollment struct {
	Server      string `json:"server"`
	MachineUUID string `json:"machine_uuid"`
	Hostname    string `json:"hostname"`
}

// EnrollmentOf leaves out the key and the certificates.
func EnrollmentOf(credentials client.Credentials) Enrollment {
	return Enrollment{Server: credentials.Server, MachineUUID: credentials.MachineUUID, Hostname: credentials.Hostname}
}

// Failing is work that was offered and did not apply.
type Failing struct {
	Release  protocol.Artifact `json:"release"`
	Failures int               `json:"failures"`
	Latched  bool              `json:"latched"`
	Error    string            `json:"error"`
}

// Status reads the store, whether or not an agent is running.
func (s Store) Status(now time.Time) (Status, error) {
	ledger, ledgerErr := s.Ledger()
	last, lastErr := s.LastPass()
	pauses, pausesErr := s.Pauses(now)
	outbox, outboxErr := s.Outbox()
	credentials, identityErr := s.Credentials()
	if errors.Is(identityErr, ErrNotEnrolled) {
		identityErr = nil
	}
	if err := cmp.Or(ledgerErr, lastErr, pausesErr, outboxErr, identityErr); err != nil {
		return Status{}, err
	}

	status := Status{
		HostState: HostState(ledger, last), AgentRunning: s.Claimed(), Observing: ledger.Observing,
		SourceProblem: ledger.SourceProblem, QueuedReports: outbox.Len(), LastPass: last,
	}
	status.Pauses.Server, status.Pauses.Machine, status.Pauses.Resources = pauses.Server, pauses.Machine, pauses.Resources
	if credentials.Server != "" {
		status.Enrollment = new(EnrollmentOf(credentials))
	}
	if ledger.Current != nil {
		status.Release = &ledger.Current.Artifact
	}
	if trial := ledger.Trial; ledger.Failing() {
		status.Failing = &Failing{Release: trial.Work.Artifact, Failures: trial.Failures, Latched: trial.Latched(), Error: trial.Error}
	}
	return status, nil
}
