// Package state keeps an account's stored objects in memory, in step with the database and with other replicas,
// and commits the writes that arrive together in one transaction. It knows nothing of what the objects mean.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"kedge/internal/server/store"
)

// Timeout bounds a trip to the database that serves many callers, so that no one of them can cancel it.
const Timeout = 2 * time.Minute

// Model is one account in memory. T is its transaction.
type Model[T Transaction] interface {
	// Load takes an object that has changed. They come in any order.
	Load(store.Object) error
	// Loaded follows the last Load of a version.
	Loaded() error
	// Invalid reports whether the model must be loaded afresh. Readers call it concurrently.
	Invalid() bool
	// Begin starts a transaction, which changes the model in place.
	Begin(*store.Tx) T
}

// Cache guards the Model of one account on one replica.
type Cache[M Model[T], T Transaction] struct {
	store   *store.Store
	account string
	empty   func() M
	log     *slog.Logger

	// mu guards the next three. A write holds it until its commit, so readers never see what might be rolled back.
	mu    sync.RWMutex
	model M
	// whole is false until the model is loaded, and after a write that failed.
	whole     bool
	committed store.Version
	// known is a copy of committed that can be read without waiting for a write.
	known atomic.Pointer[store.Version]

	// checks are readers who wait to learn that the model is current, and writes wait for a commit.
	checks batcher[struct{}]
	writes batcher[Write[T]]
	meters meters
}

// NewCache loads nothing until it is used. empty makes a model with no objects.
func NewCache[M Model[T], T Transaction](db *store.Store, account string, empty func() M, log *slog.Logger) *Cache[M, T] {
	c := &Cache[M, T]{store: db, account: account, empty: empty, log: log}
	c.checks.most, c.checks.serve = math.MaxInt, func([]struct{}) error { return c.check() }
	c.writes.most, c.writes.serve = maxBatch, c.commit
	return c
}

// Read runs look on a model that has every write which was acknowledged before the call, by any replica.
func (c *Cache[M, T]) Read(ctx context.Context, look func(M) error) error {
	if err := cmp.Or(c.checks.join(struct{}{}), ctx.Err()); err != nil {
		return err
	}
	return c.ReadCached(look)
}

func (c *Cache[M, T]) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	current, err := c.store.Version(ctx, c.account)
	if err != nil {
		return fmt.Errorf("cannot read the account: %w", err)
	}
	return c.Reach(current)
}

// Reach catches up, unless the model is at a version that the database has just given as current.
func (c *Cache[M, T]) Reach(current store.Version) error {
	if known := c.known.Load(); known != nil && *known == current {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loaded() && c.committed == current {
		return nil
	}
	return c.catchUp(c.store)
}

// ReadCached runs look on a model that may lack the latest writes of other replicas.
func (c *Cache[M, T]) ReadCached(look func(M) error) error {
	if looked, err := c.readLoaded(look); looked {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.loaded() {
		if err := c.catchUp(c.store); err != nil {
			return err
		}
	}
	return look(c.model)
}

func (c *Cache[M, T]) readLoaded(look func(M) error) (looked bool, err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !c.loaded() {
		return false, nil
	}
	return true, look(c.model)
}

// loaded needs mu.
func (c *Cache[M, T]) loaded() bool { return c.whole && !c.model.Invalid() }

// source is the store, or a transaction.
type source interface {
	Changes(ctx context.Context, account string, after store.Version, visit func(store.Object) error) (store.Version, error)
}

// catchUp needs mu.
func (c *Cache[M, T]) catchUp(from source) error {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	if !c.loaded() {
		c.model, c.whole, c.committed = c.empty(), false, store.Version{}
	}
	reached, err := from.Changes(ctx, c.account, c.committed, func(object store.Object) error {
		c.whole = false
		return c.model.Load(object)
	})
	if errors.Is(err, store.ErrUnknownVersion) {
		c.log.Warn("loading an account afresh: the database has gone back in time, or this replica is far behind", "account", c.account)
		c.whole = false
		return c.catchUp(from)
	}
	if err != nil {
		return fmt.Errorf("cannot load the account: %w", err)
	}
	if err := c.model.Loaded(); err != nil {
		return err
	}
	c.publish(reached)
	return nil
}

// publish notes that the model is a committed version. It needs mu.
func (c *Cache[M, T]) publish(version store.Version) {
	c.whole, c.committed = true, version
	c.known.Store(&version)
}

// Forget has the next caller load the model afresh.
func (c *Cache[M, T]) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.whole = false
}
