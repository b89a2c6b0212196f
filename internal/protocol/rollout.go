package protocol

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// RolloutState is where a rollout is in its life.
type RolloutState string

// The rollout states.
const (
	RolloutRunning    RolloutState = "running"
	RolloutHalted     RolloutState = "halted"
	RolloutCompleted  RolloutState = "completed"
	RolloutCancelled  RolloutState = "cancelled"
	RolloutSuperseded RolloutState = "superseded"
)

// RolloutStates lists the rollout states.
var RolloutStates = []RolloutState{RolloutRunning, RolloutHalted, RolloutCompleted, RolloutCancelled, RolloutSuperseded}

// Rollout is one release on its way through the environments.
type Rollout struct {
	UUID               string            `json:"uuid"`
	ReleaseUUID        string            `json:"config_release_uuid"`
	ReleaseVersion     string            `json:"config_release_version"`
	Status             RolloutState      `json:"status" enum:"running,halted,completed,cancelled,superseded"`
	Reason             string            `json:"reason" doc:"Why it was halted, cancelled or superseded"`
	Protected          bool              `json:"protected"`
	Automatic          bool              `json:"automatic" doc:"The account's policy started it"`
	Canary             bool              `json:"canary" doc:"It ends after the first environment"`
	ActiveEnvironment  string            `json:"active_environment"`
	AwaitingApproval   bool              `json:"awaiting_approval"`
	PassedEnvironments []string          `json:"passed_environments"`
	HaltedRings        map[string]string `json:"halted_rings"`
	CreatedAt          time.Time         `json:"created_at"`
	StartedAt          time.Time         `json:"started_at" doc:"When it was last posted"`
	FinishedAt         *time.Time        `json:"finished_at"`

	History     []RolloutStep `json:"history" doc:"Oldest first; the latest 200 steps"`
	FinalCounts *FinalCounts  `json:"final_counts" doc:"The machines as they stood when it last stopped running"`
}

// RolloutStep is something that happened to a rollout.
type RolloutStep struct {
	Type        string    `json:"type" doc:"That of its event" example:"rollout.approved"`
	At          time.Time `json:"at"`
	Actor       string    `json:"actor"`
	Environment string    `json:"environment,omitempty"`
	Ring        string    `json:"ring,omitempty"`
	Text        string    `json:"text"`
}

// FinalCounts counts the machines of a rollout that has stopped.
type FinalCounts struct {
	StateCounts
	InHaltedRing int `json:"in_halted_ring" doc:"Those of the failed that only lay in a halted ring"`
}

// String names each state that a machine was in.
func (c FinalCounts) String() string {
	var parts []string
	add := func(count int, what string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, what))
		}
	}
	c.Failed -= c.InHaltedRing
	for _, state := range MachineStates {
		add(*c.Of(state), string(state))
	}
	add(c.InHaltedRing, "spared in a halted ring")
	return cmp.Or(strings.Join(parts, ", "), "no machines")
}

// Approval lets a rollout or a change into an environment.
type Approval struct {
	EnvironmentSlug string `json:"environment_slug,omitempty" doc:"May be left out only while a single environment requires approval"`
}

// MachineState is where a machine stands in one rollout.
type MachineState string

// The machine states.
const (
	MachineApplied MachineState = "applied"
	MachinePending MachineState = "pending"
	MachineQueued  MachineState = "queued"
	MachineWaiting MachineState = "waiting"
	MachineFailed  MachineState = "failed"
	MachineErrored MachineState = "errored"
	MachinePaused  MachineState = "paused"
)

// MachineStates lists the machine states.
var MachineStates = []MachineState{
	MachineApplied, MachinePending, MachineQueued, MachineWaiting, MachineFailed, MachineErrored, MachinePaused,
}

// StateCounts counts machines by state.
type StateCounts struct {
	Applied int `json:"applied"`
	Pending int `json:"pending"`
	Queued  int `json:"queued"`
	Waiting int `json:"waiting"`
	Failed  int `json:"failed"`
	Errored int `json:"errored"`
	Paused  int `json:"paused"`
}

// Of returns the counter for one of MachineStates.
func (c *StateCounts) Of(state MachineState) *int {
	switch state {
	case MachineApplied:
		return &c.Applied
	case MachinePending:
		return &c.Pending
	case MachineQueued:
		return &c.Queued
	case MachineFailed:
		return &c.Failed
	case MachineErrored:
		return &c.Errored
	case MachinePaused:
		return &c.Paused
	default:
		return &c.Waiting
	}
}

// Blocking counts the machines of the active environment that promotion waits for.
type Blocking struct {
	Pending  int `json:"pending"`
	Queued   int `json:"queued"`
	Waiting  int `json:"waiting"`
	Failed   int `json:"failed"`
	Errored  int `json:"errored"`
	Paused   int `json:"paused" doc:"Paused before applying the release"`
	Settling int `json:"settling"`
}

// GateName names a kind of gate.
type GateName string

// The gates.
const (
	GateApproval GateName = "approval"
	GateChange   GateName = "change"
	GateWindow   GateName = "window"
	GateSoak     GateName = "soak"
)

// GateNames lists the gates.
var GateNames = []GateName{GateApproval, GateChange, GateWindow, GateSoak}

// Gate is a shut gate, at which a rollout or a change waits.
type Gate struct {
	Name    GateName   `json:"name"`
	Reason  string     `json:"reason"`
	OpensAt *time.Time `json:"opens_at" doc:"Set if time alone will open it"`
}

// Gates lists shut gates, in the order in which they are met.
type Gates []Gate

// Find returns nil if that gate is not among them.
func (gates Gates) Find(name GateName) *Gate {
	for i := range gates {
		if gates[i].Name == name {
			return &gates[i]
		}
	}
	return nil
}

// RolloutStatus is the live view of a rollout.
type RolloutStatus struct {
	Rollout      Rollout               `json:"rollout"`
	Summary      RolloutSummary        `json:"summary"`
	Environments []EnvironmentProgress `json:"environments" doc:"In promotion order"`
	Machines     []RolloutMachine      `json:"machines" doc:"By hostname"`
	Matched      int                   `json:"matched" doc:"How many machines match the filters, before limit and offset"`
}

// RolloutSummary counts every machine of the account that is not retired, whatever the filters.
type RolloutSummary struct {
	ActiveEnvironment       string            `json:"active_environment"`
	ActiveEnvironmentPaused bool              `json:"active_environment_paused"`
	HaltedRings             map[string]string `json:"halted_rings"`
	Total                   int               `json:"total"`
	Eligible                int               `json:"eligible"`
	StateCounts
	Blocking     Blocking `json:"blocking"`
	StallReason  string   `json:"stall_reason" doc:"Empty while machines are converging or the ladder is still opening"`
	NeedsFix     bool     `json:"needs_fix" doc:"It is running, and nothing can move until a person fixes what stall_reason names"`
	HoldingSlots int      `json:"holding_slots"`
	Settling     int      `json:"settling"`

	Gates             Gates      `json:"gates" doc:"The shut gates of the active environment"`
	AwaitingApproval  bool       `json:"awaiting_approval"`
	SoakEndsAt        *time.Time `json:"soak_ends_at"`
	WindowOpensAt     *time.Time `json:"window_opens_at" doc:"Set while the active environment is outside its maintenance windows"`
	Tolerated         int        `json:"tolerated" doc:"Silent machines that promotion does not, or did not, wait for"`
	ToleratedMachines []string   `json:"tolerated_machines" doc:"The first 100 of their hostnames"`
}

// EnvironmentProgress is one environment's part of a rollout.
type EnvironmentProgress struct {
	Slug   string         `json:"slug"`
	Passed bool           `json:"passed"`
	Active bool           `json:"active"`
	Paused bool           `json:"paused"`
	Rings  []RingProgress `json:"rings" doc:"The rings that have machines here, by slug"`
}

// RingProgress is one ring's part of a rollout in one environment.
type RingProgress struct {
	Slug         string      `json:"slug"`
	Total        int         `json:"total"`
	States       StateCounts `json:"states"`
	Paused       bool        `json:"paused"`
	InHaltedRing int         `json:"in_halted_ring" doc:"Those of the failed that only lie in the halted ring"`
	Waves        bool        `json:"waves" doc:"It opens in waves, and not by the clock"`
	WaitsFor     []string    `json:"waits_for,omitempty" doc:"The rings that it comes after, until its turn has come"`
	HaltReason   string      `json:"halt_reason"`
	HoldingSlots int         `json:"holding_slots"`
	MaxInFlight  int         `json:"max_in_flight"`
	Pct          int         `json:"pct" doc:"How far the ladder has opened"`
	NextPct      int         `json:"next_pct" doc:"0 when no step is coming"`
	NextStepAt   *time.Time  `json:"next_step_at"`
}

// RolloutMachine is one machine's row in a rollout's status.
type RolloutMachine struct {
	UUID          string       `json:"uuid"`
	Hostname      string       `json:"hostname"`
	Environment   string       `json:"environment"`
	Ring          string       `json:"ring"`
	Bucket        int          `json:"bucket"`
	Eligible      bool         `json:"eligible"`
	State         MachineState `json:"state" enum:"applied,pending,queued,waiting,failed,errored,paused"`
	QueuePosition *int         `json:"queue_position" doc:"1 is next"`
	HoldsSlot     bool         `json:"holds_slot"`
	HostState     HostState    `json:"host_state"`
	InHaltedRing  bool         `json:"in_halted_ring" doc:"Its state is failed only because its ring halted"`
	Latched       bool         `json:"latched" doc:"It failed, and has stopped trying"`
	Silent        bool         `json:"silent"`
	Error         string       `json:"error,omitempty" doc:"Why its values do not render"`
}

// RolloutRequest starts a rollout.
type RolloutRequest struct {
	ReleaseUUID string `json:"config_release_uuid" doc:"The release's UUID or version"`
	Protected   bool   `json:"protected,omitempty" doc:"Another release can supersede it only with force"`
	Force       bool   `json:"force,omitempty"`
}
