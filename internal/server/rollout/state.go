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
}

// Cursor is the environment that a rollout is in, or is waiting to enter.
type Cursor struct {
	EnvironmentUUID string `json:"environment_uuid"`
	// Entered is false while the environment awaits approval.
	Entered bool `json:"entered,omitempty"`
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
	// Given is the last release that it was told to take.
	Given Given `json:"given,omitzero"`
	// Offers is the work that it may still report on, oldest first. No two have the same ID.
	Offers []Offer `json:"offers,omitempty"`
	// Applied is the last work that succeeded.
	Applied protocol.WorkID `json:"applied,omitzero"`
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
}

// Result is the part of a protocol.Result that gates.
type Result struct {
	// ID names the stored result, which must not be pruned.
	ID          string `json:"id"`
	ReleaseUUID string `json:"release_uuid"`
	Generation  int64  `json:"generation,omitempty"`
	Failed      bool   `json:"failed,omitempty"`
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
func (m *Machine) settling() bool { return m.Slot != nil && m.Slot.Started && m.lastOffer().Succeeded }

func (m *Machine) hostState() protocol.HostState { return cmp.Or(m.HostState, protocol.HostUnknown) }

// set stores into a map that JSON may have left nil.
func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}
