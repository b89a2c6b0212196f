package rollout

import (
	"cmp"
	"slices"
	"time"

	"kedge/internal/protocol"
)

// The types in this file are stored as JSON, so their field names are a storage format.

// Policy is the account's choice of what to roll out without being asked.
type Policy struct {
	AutoDeploy bool `json:"auto_deploy"`
	TrackTags  bool `json:"track_config_tags"`
	// TagsByDate orders releases by commit time rather than by version.
	TagsByDate    bool   `json:"tags_by_date"`
	PinnedRelease string `json:"pinned_release_uuid"`
}

// Reapplies counts the reapplies of each environment and ring, by slug. It is one row for the account, so
// that a wide reapply rewrites no machine.
type Reapplies struct {
	Environments map[string]int64 `json:"environments,omitempty"`
	Rings        map[string]int64 `json:"rings,omitempty"`
}

// Rollout is a release's way through the environments. A release has at most one: posting it again resets it.
type Rollout struct {
	UUID        string                `json:"uuid"`
	ReleaseUUID string                `json:"release_uuid"`
	Status      protocol.RolloutState `json:"status"`
	Reason      string                `json:"reason,omitempty"`
	// Sequence orders the starts of an account from 1. Posting a release again gives it a new one.
	Sequence   int64     `json:"sequence"`
	Protected  bool      `json:"protected,omitempty"`
	Automatic  bool      `json:"automatic,omitempty"`
	Canary     bool      `json:"canary,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Cursor     Cursor    `json:"cursor,omitzero"`
	// Stages is keyed by UUID, so that a new environment inherits nothing from a deleted one with its slug.
	Stages map[string]Stage `json:"stages,omitempty"`
	// HaltedRings maps a ring's slug to the reason.
	HaltedRings map[string]string `json:"halted_rings,omitempty"`
	// History outlives a reset. Outcome is nil while it runs.
	History []protocol.RolloutStep `json:"history,omitempty"`
	Outcome *Outcome               `json:"outcome,omitempty"`
}

// Outcome is how things stood when a rollout stopped running.
type Outcome struct {
	Counts protocol.StateCounts `json:"counts"`
	// Spared counts the failed machines that only lay in a halted ring.
	Spared   int                     `json:"spared,omitempty"`
	Failures []protocol.FailureGroup `json:"failures,omitempty"`
}

// Cursor is the environment that a rollout is in, or is waiting to enter.
type Cursor struct {
	EnvironmentUUID string `json:"environment_uuid"`
	// Entered is false while the environment awaits approval, or a change.
	Entered bool `json:"entered,omitempty"`
	// AwaitsChange is the number of an earlier change that keeps it from entering, or 0.
	AwaitsChange int64 `json:"awaits_change,omitempty"`
	// The ladder's clock read Elapsed at Since, and has run inside Windows from then on.
	Elapsed time.Duration     `json:"elapsed_ns,omitempty"`
	Since   time.Time         `json:"since,omitzero"`
	Windows []protocol.Window `json:"windows,omitempty"`
	// SoakingSince is when the environment converged, if nothing has failed since.
	SoakingSince time.Time `json:"soaking_since,omitzero"`
}

// Stage is what a rollout has achieved in one environment. Admitted and Cleared outlive a reset.
type Stage struct {
	// Admitted means that the release has entered the environment, and so may be given its values.
	Admitted bool `json:"admitted,omitempty"`
	// Cleared is the Sequence under which the release last passed the environment, or 0.
	Cleared  int64 `json:"cleared,omitempty"`
	Approved bool  `json:"approved,omitempty"`
	// Reached is how far each ring's ladder has opened, in percent. It never falls.
	Reached map[string]int `json:"reached,omitempty"`
	// EnteredRings has the rings that come after others, with what the ladder's clock read when their turn came.
	EnteredRings map[string]time.Duration `json:"entered_rings_ns,omitempty"`
}

func (r *Rollout) passed(env *environment) bool { return r.Stages[env.UUID].Cleared == r.Sequence }

func (r *Rollout) activeIn(env *environment) bool {
	return r.Cursor.Entered && r.Cursor.EnvironmentUUID == env.UUID
}

func (r *Rollout) halted(ring string) bool {
	_, halted := r.HaltedRings[ring]
	return halted
}

func (r *Rollout) editStage(env *environment, edit func(*Stage)) {
	stage := r.Stages[env.UUID]
	edit(&stage)
	set(&r.Stages, env.UUID, stage)
}

// Machine is what the rules know of a machine. Once a Fleet has it, only the Fleet's methods change it.
type Machine struct {
	UUID        string `json:"uuid"`
	Hostname    string `json:"hostname"`
	Environment string `json:"environment_slug,omitempty"`
	Ring        string `json:"ring_slug,omitempty"`
	protocol.Pause
	Ephemeral bool `json:"ephemeral,omitempty"`
	Retired   bool `json:"retired,omitempty"`

	LastSeen time.Time `json:"last_seen,omitzero"`
	// Disconnected means that its poll was cut off and it has not been back.
	Disconnected bool `json:"disconnected,omitempty"`
	// Agent is what the machine last said of itself.
	Agent protocol.AgentStatus `json:"agent,omitzero"`
	// HostState is how its last pass left it; empty before the first.
	HostState protocol.HostState `json:"host_state,omitempty"`

	// GenerationOffset plus the Reapplies of its environment and ring is its generation.
	GenerationOffset int64 `json:"generation_offset,omitempty"`
	// PruneGeneration is the generation that a reapply has asked to prune, until the machine reports on it; else 0.
	PruneGeneration int64 `json:"prune_generation,omitempty"`
	// RetryGeneration is the last generation that was raised to try failed work again, and not by a reapply.
	RetryGeneration int64 `json:"retry_generation,omitempty"`
	// Picked is the Sequence of the last rollout that picked it for a wave.
	Picked int64 `json:"picked,omitempty"`
	// Overtaken means that it was offered new work while it was ahead of the database, and has not succeeded since.
	Overtaken bool `json:"overtaken,omitempty"`
	// OverruledAt is when an operator last had it take the database's work although it was ahead.
	OverruledAt time.Time `json:"overruled_at,omitzero"`
	// Given is the last release that it was told to take.
	Given Given `json:"given,omitzero"`
	// Offers is the work that it may still report on, oldest first. No two have the same ID.
	Offers []Offer `json:"offers,omitempty"`
	// Applied is the last work that succeeded.
	Applied protocol.WorkID `json:"applied,omitzero"`
	// AppliedRevision is the Revision of that work's offer, and FailedRevision the highest of any that has failed.
	AppliedRevision int64 `json:"applied_revision,omitempty"`
	FailedRevision  int64 `json:"failed_revision,omitempty"`
	// PlacedIn is the account's revision when it joined or last moved.
	PlacedIn int64 `json:"placed_in,omitempty"`
	// Parts is replaced, never changed in place.
	Parts []Part `json:"parts,omitempty"`
	// Result is the latest result for the release that it was given at the time. Passes over a release that
	// it fell back to leave it alone, so a revert hides no failure.
	Result Result `json:"result,omitzero"`
	Slot   *Slot  `json:"slot,omitempty"`
}

// Given is a release that a machine was told to take, and the Sequence of the rollout behind it.
type Given struct {
	ReleaseUUID string `json:"release_uuid"`
	Sequence    int64  `json:"sequence"`
}

// Offer is work that was sent to a machine.
type Offer struct {
	protocol.WorkID
	At time.Time `json:"at"`
	// Succeeded is the verdict of the latest result for this work.
	Succeeded bool `json:"succeeded,omitempty"`
	// Prune means that the work removes leftovers. It lasts until the work has succeeded.
	Prune bool `json:"prune,omitempty"`
	// Failed is the other verdict. Neither is set before the first result.
	Failed bool `json:"failed,omitempty"`

	// Revision is the account's latest when it was offered.
	Revision int64 `json:"revision,omitempty"`
	// Trial is the number of the change that it tries on the machine, or 0.
	Trial int64 `json:"trial,omitempty"`
	// Retried means that the change has been retried since, so that the results of this try no longer count for it.
	Retried bool `json:"retried,omitempty"`
	// Other means that its release had applied already, so that a failure is not charged to the release.
	Other bool `json:"other,omitempty"`
	// Excused means that a failure is charged to no change.
	Excused bool `json:"excused,omitempty"`
	// Interim means that it only brings the last good release up to date, while another is still owed.
	Interim bool `json:"interim,omitempty"`
	// NoRevert means that it replaces values which an immediate change has withdrawn.
	NoRevert bool `json:"no_revert,omitempty"`
	// Moved means that the machine has been placed elsewhere since.
	Moved bool `json:"moved,omitempty"`
}

// Result is the part of a protocol.Result that gates.
type Result struct {
	// ID names the stored result, which must not be pruned.
	ID          string `json:"id"`
	ReleaseUUID string `json:"release_uuid"`
	Generation  int64  `json:"generation,omitempty"`
	Failed      bool   `json:"failed,omitempty"`
	// Latched means that the agent has stopped trying.
	Latched bool `json:"latched,omitempty"`
	// Other is as in the Offer, and Change is the number of the one that a failure is charged to, or 0.
	Other  bool  `json:"other,omitempty"`
	Change int64 `json:"change,omitempty"`
	// TakenBack means that the failure was that change's trial, from which the machine goes back.
	TakenBack bool `json:"taken_back,omitempty"`
}

// Slot is a machine's turn in a ring with a cap.
type Slot struct {
	// Started means that work was sent under it. Until then it can be taken back safely.
	Started bool `json:"started,omitempty"`
	// Since starts the stall clock or, once the work has succeeded, the time to settle.
	Since    time.Time `json:"since"`
	PausedAt time.Time `json:"paused_at,omitzero"`
	// Sequence is that of the running rollout while the holder is due its release: the one that a stall halts.
	Sequence int64 `json:"sequence,omitempty"`
	// Failed and Stalled last until the holder succeeds.
	Failed  bool `json:"failed,omitempty"`
	Stalled bool `json:"stalled,omitempty"`
}

// unanswered reports whether the work has no result yet.
func (o Offer) unanswered() bool { return !o.Succeeded && !o.Failed }

// lastOffer is the zero Offer when there has been none.
func (m *Machine) lastOffer() Offer {
	if len(m.Offers) == 0 {
		return Offer{}
	}
	return m.Offers[len(m.Offers)-1]
}

func (m *Machine) offerIndex(work protocol.WorkID) int {
	return slices.IndexFunc(m.Offers, func(o Offer) bool { return o.WorkID == work })
}

// onDisk is the release that the machine runs. Its own word counts only for a release that it was offered:
// otherwise it could name any release, and be sent the secrets of that one's manifest.
func (m *Machine) onDisk() string {
	claimed := m.Agent.ReleaseUUID
	if slices.ContainsFunc(m.Offers, func(o Offer) bool { return o.ReleaseUUID == claimed }) {
		return claimed
	}
	return m.Applied.ReleaseUUID
}

// bootsInto reports whether the machine is ephemeral and this is its first release. It serves nothing yet,
// so it needs no slot.
func (m *Machine) bootsInto(release string) bool {
	return m.Ephemeral && m.Applied.ReleaseUUID == "" &&
		!slices.ContainsFunc(m.Offers, func(o Offer) bool { return o.ReleaseUUID != release })
}

// settling reports whether the machine has done the work for which it holds a slot.
func (m *Machine) settling() bool {
	return m.Slot != nil && m.Slot.Started && m.lastOffer().Succeeded && !m.lastOffer().Interim
}

func (m *Machine) hostState() protocol.HostState { return cmp.Or(m.HostState, protocol.HostUnknown) }

// set stores into a map that JSON may have left nil.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
