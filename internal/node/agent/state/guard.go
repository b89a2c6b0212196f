package state

import (
	"os"
	"time"
)

// GuardOrder is all that a guard is told. It reads no settings, as those may be what is broken.
type GuardOrder struct {
	// Service is the agent's name in the init system.
	Service        string        `json:"service"`
	ConfirmTimeout time.Duration `json:"confirm_timeout"`
	PassTimeout    time.Duration `json:"pass_timeout"`
	// Env holds the agent's proxies, as NAME=value, which the downgrade of a package may need.
	Env []string `json:"env,omitempty"`
}

// GuardOrder is nil when no guard is installed.
func (s Store) GuardOrder() (*GuardOrder, error) { return read[*GuardOrder](s, guardOrderFile) }

// SaveGuardOrder replaces the order.
func (s Store) SaveGuardOrder(order GuardOrder) error { return s.dir.Write(guardOrderFile, order) }

// GuardProgramPath is where the program that guards is kept.
func (s Store) GuardProgramPath() string { return s.dir.Path(guardProgramFile) }

// RemoveGuard removes the order and the program.
func (s Store) RemoveGuard() error { return s.dir.Remove(guardDir) }

// ClaimGuard makes the caller the store's only guard, as Claim does for an agent.
func (s Store) ClaimGuard() (release func(), err error) { return s.claim(guardClaimFile) }

// GuardClaimed reports whether a guard is running.
func (s Store) GuardClaimed() bool { return s.claimed(guardClaimFile) }

// TakenOver reports whether a guard has stopped the agent, and has yet to start it again.
func (s Store) TakenOver() bool {
	_, err := os.Stat(s.dir.Path(takenOverFile))
	return err == nil
}

// SetTakenOver sets what TakenOver reports.
func (s Store) SetTakenOver(taken bool) error {
	if taken {
		return s.dir.Write(takenOverFile, true)
	}
	return s.dir.Remove(takenOverFile)
}
