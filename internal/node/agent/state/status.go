package state

import (
	"cmp"
	"errors"
	"time"

	"kedge/internal/client"
	"kedge/internal/node/agent/trial"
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
	// Restoring means that the machine is going back to Release, and no pass of it has succeeded since.
	Restoring bool `json:"restoring"`
	// OnTrial means that Release has been begun, and has neither applied nor failed yet.
	OnTrial bool     `json:"on_trial"`
	Failing *Failing `json:"failing"`
	// Deferred is a release after which the source stopped answering. It is judged when the source is back.
	Deferred *protocol.Artifact `json:"deferred"`
	// Waiting is new work that changes paused resources.
	Waiting *trial.Waiting `json:"waiting,omitempty"`
	// NotUndone are the changes of a failed release that are still on the machine.
	NotUndone []Remnant `json:"not_undone"`
	// Leftovers are those of the last whole pass.
	Leftovers []protocol.Leftover `json:"leftovers"`
	Pauses    struct {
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
	// OnlyValues means that the release has applied here with other values.
	OnlyValues bool `json:"only_values,omitempty"`
}

// Remnant is a change that was not undone, and the version of the release that made it.
type Remnant struct {
	protocol.Remnant
	Release string `json:"release"`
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
		NotUndone: []Remnant{}, Leftovers: []protocol.Leftover{},
	}
	status.Pauses.Server, status.Pauses.Machine, status.Pauses.Resources = pauses.Server, pauses.Machine, pauses.Resources
	if credentials.Server != "" {
		status.Enrollment = new(EnrollmentOf(credentials))
	}
	status.describeWork(ledger)
	if last != nil {
		status.Leftovers = append(status.Leftovers, last.Leftovers...)
	}
	return status, nil
}

func (s *Status) describeWork(ledger trial.Ledger) {
	s.Restoring, s.Waiting = ledger.Restoring && !ledger.Observing, ledger.Waiting
	if ledger.Current != nil {
		s.Release = &ledger.Current.Artifact
	}
	if remains := ledger.Remains; remains != nil {
		for _, remnant := range remains.Remnants {
			s.NotUndone = append(s.NotUndone, Remnant{Remnant: remnant, Release: remains.Release.Version})
		}
	}
	switch offered := ledger.Trial; {
	case offered == nil:
	case ledger.Failing():
		s.Failing = &Failing{Release: offered.Work.Artifact, Failures: offered.Failures, Latched: offered.Latched(), Error: offered.Failure()}
		if good := ledger.Good; good != nil {
			s.Failing.OnlyValues = good.ReleaseUUID == offered.Work.ReleaseUUID && good.ValuesHash != offered.Work.ValuesHash
		}
	case offered.CutOff != nil:
		s.Deferred = &offered.Work.Artifact
	default:
		s.OnTrial = trial.Same(offered.Work, ledger.Current) && !ledger.Observing
	}
}
