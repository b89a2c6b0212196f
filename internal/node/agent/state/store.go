// Package state is what the agent remembers across restarts, in files that only its user can read.
package state

import (
	"errors"

	"kedge/internal/client"
	"kedge/internal/node/host"
)

// The agent's files in the state directory, whose format version covers them.
const (
	credentialsFile = "agent/identity.json"
	ledgerFile      = "agent/work.json"
	lastPassFile    = "agent/last-pass.json"
	localPauseFile  = "agent/pause.json"
	serverPauseFile = "agent/server-pause.json"
	driftFile       = "agent/drift.jsonl"
	oldDriftFile    = "agent/drift.old.jsonl"
	outboxDir       = "agent/outbox"
	releasesDir     = "agent/releases"
	mirrorDir       = "agent/git"
	probeFile       = "agent/probe"
	claimFile       = "agent/agent.lock"
	pauseLockFile   = "agent/pause.lock"

	guardClaimFile   = "agent/guard.lock"
	guardDir         = "agent/guard"
	guardOrderFile   = guardDir + "/order.json"
	guardProgramFile = guardDir + "/kedge"
	takenOverFile    = guardDir + "/taken-over"
)

// ErrNotEnrolled means that the machine has no identity.
var ErrNotEnrolled = errors.New("this machine is not enrolled")

// Store is the agent's part of a state directory. Reading creates nothing.
type Store struct{ dir *host.State }

// In names the store in a state directory.
func In(dir *host.State) Store { return Store{dir: dir} }

// ReleasesDir holds the unpacked releases.
func (s Store) ReleasesDir() string { return s.dir.Path(releasesDir) }

// MirrorDir holds the copy of the git remote.
func (s Store) MirrorDir() string { return s.dir.Path(mirrorDir) }

// Credentials returns the machine's identity, or ErrNotEnrolled.
func (s Store) Credentials() (client.Credentials, error) {
	credentials, err := read[client.Credentials](s, credentialsFile)
	if err == nil && credentials.Server == "" {
		err = ErrNotEnrolled
	}
	return credentials, err
}

// SaveCredentials replaces the key and its certificate together.
func (s Store) SaveCredentials(credentials client.Credentials) error {
	return s.dir.Write(credentialsFile, credentials)
}

// CheckWritable finds out whether the store takes a file.
func (s Store) CheckWritable() error {
	if err := s.dir.Write(probeFile, true); err != nil {
		return err
	}
	return s.dir.Remove(probeFile)
}

// Forget erases the machine's identity and all that the agent has learned. Local pauses stay.
// The caller holds the claim.
func (s Store) Forget() error {
	for _, name := range []string{
		ledgerFile, serverPauseFile, lastPassFile, driftFile, oldDriftFile, outboxDir, releasesDir, mirrorDir, credentialsFile,
	} {
		if err := s.dir.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// read returns the zero value for a file that is missing or damaged.
func read[T any](s Store, name string) (T, error) {
	var value, zero T
	if _, err := s.dir.Read(name, &value); err != nil {
		return zero, err
	}
	return value, nil
}
