package control

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"kedge/internal/server/limit"
	"kedge/internal/server/rollout"
	"kedge/internal/server/state"
)

// account is one account as this replica knows it.
type account struct {
	*state.Cache[*model, *txn]
	plane *Plane
	uuid  string

	presence  presence
	jobs      jobs
	openPolls atomic.Int64
	// offers paces the machines that are woken with news, so that other requests do not queue behind a whole crowd.
	offers *limit.Turns
}

// offersPerCore is how many of those may have their offer stored at once.
const offersPerCore = 12

func newAccount(p *Plane, uuid string) *account {
	a := &account{plane: p, uuid: uuid, offers: limit.NewTurns(offersPerCore*runtime.GOMAXPROCS(0), time.Second)}
	a.Cache = state.NewCache(p.config.Store, uuid, func() *model { return newModel(a) }, p.config.Log)
	return a
}

// Invalid implements state.Model.
func (s *model) Invalid() bool { return s.invalid.Load() }

// Loaded implements state.Model.
func (s *model) Loaded() error {
	if s.settings.Get().KeysFingerprint != s.plane.config.Keys.CAFingerprint() {
		return errors.New("the keys in the data directory are not those that this database was made with")
	}
	s.wake(s.rules.Drain())
	return nil
}

// wake ends the long polls of the machines whose assignment may have changed.
func (s *model) wake(changes rollout.Changes) {
	if changes.WakeAll || s.wakeAll {
		s.wakeAll = false
		s.presence.wakeAll()
	} else {
		s.presence.wake(changes.Wake)
	}
}
