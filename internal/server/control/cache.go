package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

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
	// version is the last that state was known to have. It can be read without waiting for a write.
	version atomic.Pointer[store.Version]

	// checks are readers who wait to learn that state is current, and writes wait for a commit.
	checks   batcher[struct{}]
	writes   batcher[*operation]
	presence presence
	jobs     jobs
	meters   meters
}

func newAccount(p *Plane, uuid string) *account {
	a := &account{plane: p, uuid: uuid}
	a.checks.most, a.checks.serve = math.MaxInt, func([]struct{}) error { return a.check() }
	a.writes.most, a.writes.serve = maxBatch, a.commit
	return a
}

// read runs look on a state that has every write which was acknowledged before the call, by any replica.
func (a *account) read(ctx context.Context, look func(*state) error) error {
	if err := cmp.Or(a.checks.join(struct{}{}), ctx.Err()); err != nil {
		return err
	}
	return a.readCached(look)
}

// check brings the state up to date.
func (a *account) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	current, err := a.plane.config.Store.Version(ctx, a.uuid)
	if err != nil {
		return fmt.Errorf("cannot read the account: %w", err)
	}
	return a.reach(current)
}

// reach catches up, unless the state is at a version that the database has just given as current.
func (a *account) reach(current store.Version) error {
	if known := a.version.Load(); known != nil && *known == current {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.loaded() && a.state.committed == current {
		return nil
	}
	return a.catchUp(a.plane.config.Store)
}

// readCached runs look on a state that may be a tick behind other replicas.
func (a *account) readCached(look func(*state) error) error {
	if looked, err := a.readLoaded(look); looked {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.loaded() {
		if err := a.catchUp(a.plane.config.Store); err != nil {
			return err
		}
	}
	return look(a.state)
}

func (a *account) readLoaded(look func(*state) error) (looked bool, err error) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if !a.loaded() {
		return false, nil
	}
	return true, look(a.state)
}

// loaded needs mu.
func (a *account) loaded() bool { return a.state != nil && !a.state.spoiled.Load() }

// changeSource is the store, or a transaction.
type changeSource interface {
	Changes(ctx context.Context, account string, after store.Version, visit func(store.Object) error) (store.Version, error)
}

// catchUp needs mu. It serves many callers, so no one of them can cancel it.
func (a *account) catchUp(from changeSource) error {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	s := a.state
	if !a.loaded() {
		s = newState(a.plane, a.uuid)
		s.wakeAll = true
	}
	reached, err := from.Changes(ctx, a.uuid, s.committed, func(object store.Object) error {
		a.state = nil // until it is whole again
		return s.load(object)
	})
	if errors.Is(err, store.ErrUnknownVersion) {
		a.plane.config.Log.Warn("loading an account afresh: the database has gone back in time, or this replica is far behind", "account", a.uuid)
		a.state = nil
		return a.catchUp(from)
	}
	if err != nil {
		return fmt.Errorf("cannot load the account: %w", err)
	}
	if s.settings.get().KeysFingerprint != a.plane.config.Keys.CAFingerprint() {
		return errors.New("the keys in the data directory are not those that this database was made with")
	}
	a.state = s
	a.publish(reached, s.rules.Drain())
	return nil
}

// publish notes that the state is now a committed version, and wakes the machines that this concerns. It needs mu.
func (a *account) publish(version store.Version, changes rollout.Changes) {
	a.state.committed = version
	a.version.Store(&version)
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
