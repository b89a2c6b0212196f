package rollout

import (
	"fmt"

	"kedge/internal/protocol"
)

// The failure thresholds of a ring that is created without a count. With a count, the percentage is off.
const (
	DefaultFailureCount = 10
	DefaultFailurePct   = 50
)

const (
	maxSeconds = 366 * 24 * 60 * 60
	maxCount   = 1_000_000_000
	maxSteps   = 100
	maxWindows = 50
)

// DefaultLadder is the ladder of a ring that is created without one.
func DefaultLadder() []protocol.WaveStep {
	return []protocol.WaveStep{
		{AfterSeconds: 0, Pct: 1}, {AfterSeconds: 300, Pct: 10}, {AfterSeconds: 1800, Pct: 50}, {AfterSeconds: 7200, Pct: 100},
	}
}

// CheckRing refuses settings that the rules cannot work with. The error begins with the field.
func CheckRing(ring protocol.Ring) error {
	if len(ring.WaveLadder) == 0 || len(ring.WaveLadder) > maxSteps {
		return refuse(ErrInvalid, "wave_ladder must have 1 to %d steps, not %d", maxSteps, len(ring.WaveLadder))
	}
	for i, step := range ring.WaveLadder {
		field := fmt.Sprintf("wave_ladder[%d]", i)
		if err := checkBounds(bound{field + ".after_seconds", step.AfterSeconds, maxSeconds}, bound{field + ".pct", step.Pct, 100}); err != nil {
			return err
		}
		if i > 0 && step.AfterSeconds <= ring.WaveLadder[i-1].AfterSeconds {
			return refuse(ErrInvalid, "%s.after_seconds must be later than the step before it", field)
		}
		if i > 0 && step.Pct < ring.WaveLadder[i-1].Pct {
			return refuse(ErrInvalid, "%s.pct must not be lower than the step before it", field)
		}
	}
	if ring.OnFailure != protocol.OnFailureRevert && ring.OnFailure != protocol.OnFailureHold {
		return refuse(ErrInvalid, "on_failure must be revert or hold, not %q", ring.OnFailure)
	}
	return checkBounds(
		bound{"failure_count_threshold", ring.FailureCountThreshold, maxCount},
		bound{"failure_pct_threshold", ring.FailurePctThreshold, 100},
		bound{"max_in_flight", ring.MaxInFlight, maxCount},
		bound{"min_settle_seconds", ring.MinSettleSeconds, maxSeconds},
		bound{"stall_timeout_seconds", ring.StallTimeoutSeconds, maxSeconds},
	)
}

// CheckEnvironment refuses settings that the rules cannot work with. The error begins with the field.
func CheckEnvironment(env protocol.Environment) error {
	if len(env.MaintenanceWindows) > maxWindows {
		return refuse(ErrInvalid, "maintenance_windows must have at most %d entries, not %d", maxWindows, len(env.MaintenanceWindows))
	}
	if _, err := parseSchedule(env.MaintenanceWindows); err != nil {
		return refuse(ErrInvalid, "%v", err)
	}
	return checkBounds(bound{"soak_seconds", env.SoakSeconds, maxSeconds}, bound{"offline_tolerance_pct", env.OfflineTolerancePct, 100})
}

type bound struct {
	field        string
	value, limit int
}

func checkBounds(bounds ...bound) error {
	for _, b := range bounds {
		if b.value < 0 || b.value > b.limit {
			return refuse(ErrInvalid, "%s must be from 0 to %d, not %d", b.field, b.limit, b.value)
		}
	}
	return nil
}
