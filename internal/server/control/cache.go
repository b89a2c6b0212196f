package control

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"kedge/internal/server/rollout"
	"kedge/internal/server/store"
)

// account is one account as this replica knows it.
type account struct {
	plane *Plane
	uuid  string

	// mu guards state. A write holds it until its commit, so readers never see what might be rolled back.
	mu sync.RWMutex
	// state is nil until it is loaded, and after a write that failed.
	state *state

	queue    writeQueue
	presence presence
	jobs     jobs
	meters   meters
}

// read runs look on a state that has every write which was acknowledged before the call, by any replica.
func (a *account) read(ctx context.Context, look func(*state) error) error {
	revision, err := a.plane.config.Store.Revision(ctx, a.uuid)
	if err != nil {
		return fmt.Errorf("cannot read the account: %w", err)
	}
	return a.readAt(ctx, revision, look)
}

// readAt runs look on a state that has reached revision. At 0, whatever is cached will do.
func (a *account) readAt(ctx context.Context, revision int64, look func(*state) error) error {
	if looked, err := a.readCached(revision, look); looked {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// One impatient caller must not waste a load that others are waiting for.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	if err := a.catchUp(ctx, revision); err != nil {
		return err
	}
	return look(a.state)
}

func (a *account) readCached(revision int64, look func(*state) error) (looked bool, err error) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if !a.has(revision) {
		return false, nil
	}
	return true, look(a.state)
}

func (a *account) reach(ctx context.Context, revision int64) error {
	return a.readAt(ctx, revision, func(*state) error { return nil })
}

func (a *account) has(revision int64) bool {
	return a.state != nil && a.state.revision >= revision && !a.state.spoiled.Load()
}

// catchUp needs mu.
func (a *account) catchUp(ctx context.Context, revision int64) error {
	if a.has(revision) {
		return nil
	}
	s := a.state
	a.state = nil // until it is whole again
	if s == nil || s.spoiled.Load() {
		s = newState(a.plane, a.uuid)
		s.wakeAll = true
	}
	reached, err := a.plane.config.Store.Changes(ctx, a.uuid, s.revision, s.load)
	if errors.Is(err, store.ErrForgotten) {
		return a.catchUp(ctx, revision)
	}
	if err != nil {
		return fmt.Errorf("cannot load the account: %w", err)
	}
	if s.settings.get().KeysFingerprint != a.plane.config.Keys.CAFingerprint() {
		return errors.New("the keys in the data directory are not those that this database was made with")
	}
	s.revision, a.state = reached, s
	a.wake(s.rules.Drain())
	return nil
}

// wake needs mu.
func (a *account) wake(changes rollout.Changes) {
	if changes.WakeAll || a.state.wakeAll {
		a.state.wakeAll = false
		a.presence.wakeAll()
	} else {
		a.presence.wake(changes.Wake)
	}
}

func (a *account) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state = nil
}
