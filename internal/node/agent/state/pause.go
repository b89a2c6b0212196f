package state

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sys/unix"
)

// Pause is one request to keep hands off.
type Pause struct {
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// Until is zero for a pause that lasts until somebody lifts it.
	Until time.Time `json:"until,omitzero"`
}

func (p Pause) over(now time.Time) bool { return !p.Until.IsZero() && !now.Before(p.Until) }

// Describe completes a phrase such as "paused" with the end and the reason.
func (p Pause) Describe(phrase string) string {
	if !p.Until.IsZero() {
		phrase += " until " + p.Until.Local().Format(time.DateTime)
	}
	if p.Reason != "" {
		phrase += ": " + p.Reason
	}
	return phrase
}

// LocalPauses are those that people set on the machine itself.
type LocalPauses struct {
	Machine   *Pause           `json:"machine"`
	Resources map[string]Pause `json:"resources"`
	// Unpauses counts the times that the machine was unpaused, so that a stopped agent misses none.
	Unpauses int `json:"unpauses"`
}

// Pauses are all those in force.
type Pauses struct {
	LocalPauses
	Server *Pause `json:"server"`
}

// Stopped says why no pass may run, or is nil.
func (p Pauses) Stopped() error {
	switch {
	case p.Server != nil:
		return errors.New(p.Server.Describe("the control plane has paused this machine"))
	case p.Machine != nil:
		return errors.New(p.Machine.Describe("this machine is paused"))
	}
	return nil
}

// Leave maps each paused resource to the reason why a pass skips it.
func (p Pauses) Leave() map[string]string {
	leave := make(map[string]string, len(p.Resources))
	for ref, pause := range p.Resources {
		leave[ref] = pause.Describe("paused")
	}
	return leave
}

// Pauses returns the pauses in force at now.
func (s Store) Pauses(now time.Time) (Pauses, error) {
	local, localErr := s.LocalPauses(now)
	server, serverErr := s.ServerPause()
	return Pauses{LocalPauses: local, Server: server}, errors.Join(localErr, serverErr)
}

// LocalPauses returns the local pauses in force at now.
func (s Store) LocalPauses(now time.Time) (LocalPauses, error) {
	pauses, err := read[LocalPauses](s, localPauseFile)
	if pauses.Machine != nil && pauses.Machine.over(now) {
		pauses.Machine = nil
	}
	if pauses.Resources == nil {
		pauses.Resources = map[string]Pause{}
	}
	maps.DeleteFunc(pauses.Resources, func(_ string, pause Pause) bool { return pause.over(now) })
	return pauses, err
}

// LocalPausePath is the file that changes with the local pauses.
func (s Store) LocalPausePath() string { return s.dir.Path(localPauseFile) }

// EditLocalPauses applies edit, one process at a time. An error from edit changes nothing.
func (s Store) EditLocalPauses(now time.Time, edit func(*LocalPauses) error) error {
	lock, err := s.lockFile(pauseLockFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("cannot lock %s: %w", lock.Name(), err)
	}
	pauses, err := s.LocalPauses(now)
	if err != nil {
		return err
	}
	if err := edit(&pauses); err != nil {
		return err
	}
	return s.dir.Write(localPauseFile, pauses)
}

// SaveServerPause records the control plane's pause; nil lifts it.
func (s Store) SaveServerPause(pause *Pause) error { return s.dir.Write(serverPauseFile, pause) }

// ServerPause returns the control plane's pause, or nil.
func (s Store) ServerPause() (*Pause, error) { return read[*Pause](s, serverPauseFile) }
