package protocol

import "time"

// Pause is a circuit breaker on an environment, a ring or a machine.
type Pause struct {
	ConfigPaused      bool   `json:"config_paused"`
	ConfigPauseReason string `json:"config_pause_reason"`
}

// Environment is a promotion tier.
type Environment struct {
	UUID           string `json:"uuid"`
	Name           string `json:"name"`
	Slug           string `json:"slug"`
	PromotionOrder int    `json:"promotion_order"`
	ConfigValues   Values `json:"config_values"`
	Pause
	RequiresApproval    bool      `json:"requires_approval"`
	SoakSeconds         int       `json:"soak_seconds"`
	OfflineTolerancePct int       `json:"offline_tolerance_pct"`
	MaintenanceWindows  []Window  `json:"maintenance_windows"`
	CreatedAt           time.Time `json:"created_at"`
}

// Window is a weekly span of local time. One that ends at or before its start runs past midnight.
type Window struct {
	Days     []string `json:"days,omitempty" doc:"The days on which it opens, such as mon; none means every day"`
	Start    string   `json:"start" example:"22:00"`
	End      string   `json:"end" example:"02:00"`
	Timezone string   `json:"timezone,omitempty" doc:"An IANA name; UTC by default" example:"Europe/London"`
}

// Ring is a blast-radius partition, shared by all environments.
type Ring struct {
	UUID         string `json:"uuid"`
	Name         string `json:"name"`
	Slug         string `json:"slug"`
	ConfigValues Values `json:"config_values"`
	Pause
	WaveLadder            []WaveStep `json:"wave_ladder"`
	Waves                 bool       `json:"waves" doc:"Releases open in waves that follow results, and not by wave_ladder"`
	After                 []string   `json:"after" doc:"The slugs of the rings that must apply a release or a change first"`
	FailureCountThreshold int        `json:"failure_count_threshold"`
	FailurePctThreshold   int        `json:"failure_pct_threshold"`
	MaxInFlight           int        `json:"max_in_flight"`
	MinSettleSeconds      int        `json:"min_settle_seconds"`
	StallTimeoutSeconds   int        `json:"stall_timeout_seconds"`
	OnFailure             OnFailure  `json:"on_failure"`
	CreatedAt             time.Time  `json:"created_at"`
}

// WaveStep opens a ring to Pct percent of its machines once the environment has been active that long.
type WaveStep struct {
	AfterSeconds int `json:"after_seconds"`
	Pct          int `json:"pct"`
}

// OnFailure is what an agent does when a new release fails.
type OnFailure string

// The choices on failure.
const (
	OnFailureRevert OnFailure = "revert"
	OnFailureHold   OnFailure = "hold"
)

// EnvironmentChange creates or edits an environment.
type EnvironmentChange struct {
	Slug                *string   `json:"slug,omitempty" doc:"Cannot change later"`
	Name                *string   `json:"name,omitempty"`
	PromotionOrder      *int      `json:"promotion_order,omitempty" doc:"Lowest first; by default after every other"`
	ConfigValues        *Values   `json:"config_values,omitempty"`
	ExpectedValues      *Values   `json:"expected_config_values,omitempty" doc:"Refuses the change unless config_values are still these"`
	RequiresApproval    *bool     `json:"requires_approval,omitempty"`
	SoakSeconds         *int      `json:"soak_seconds,omitempty"`
	OfflineTolerancePct *int      `json:"offline_tolerance_pct,omitempty"`
	MaintenanceWindows  *[]Window `json:"maintenance_windows,omitempty"`
}

// RingChange creates or edits a ring.
type RingChange struct {
	Slug                  *string     `json:"slug,omitempty" doc:"Cannot change later"`
	Name                  *string     `json:"name,omitempty"`
	ConfigValues          *Values     `json:"config_values,omitempty"`
	ExpectedValues        *Values     `json:"expected_config_values,omitempty" doc:"Refuses the change unless config_values are still these"`
	WaveLadder            *[]WaveStep `json:"wave_ladder,omitempty"`
	Waves                 *bool       `json:"waves,omitempty" doc:"A wave_ladder that comes without it turns it off"`
	After                 *[]string   `json:"after,omitempty"`
	FailureCountThreshold *int        `json:"failure_count_threshold,omitempty" doc:"10 by default; 0 turns halting off"`
	FailurePctThreshold   *int        `json:"failure_pct_threshold,omitempty" doc:"50 for a ring created without a count, else 0 (off)"`
	MaxInFlight           *int        `json:"max_in_flight,omitempty"`
	MinSettleSeconds      *int        `json:"min_settle_seconds,omitempty"`
	StallTimeoutSeconds   *int        `json:"stall_timeout_seconds,omitempty"`
	OnFailure             *OnFailure  `json:"on_failure,omitempty" doc:"revert (the default) or hold"`
}
