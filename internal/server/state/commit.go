package state

import (
	"context"
	"sync/atomic"
	"time"

	"kedge/internal/server/store"
)

// maxBatch bounds the writes that share a commit, and so how long readers wait for one.
const maxBatch = 1000

// Transaction is a Model's side of one commit.
type Transaction interface {
	// Finish follows the last write, and stores all that has changed.
	Finish() error
	// Committed follows the commit, before any reader sees it.
	Committed()
}

// Write is one caller's part of a transaction. An error of either function fails all who share it.
type Write[T Transaction] struct {
	// LookUp, if set, asks the database what Apply will need to know, before readers are locked out.
	LookUp func(*store.Tx) error
	Apply  func(T) error
}

// Write runs w with the account locked and up to date on every replica, and returns once it is durable.
func (c *Cache[M, T]) Write(w Write[T]) error { return c.writes.join(w) }

func (c *Cache[M, T]) commit(batch []Write[T]) error {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var open *store.Tx // set once mu is held
	var transaction T
	began, committed := time.Now(), false
	defer func() {
		if open == nil {
			return
		}
		defer c.mu.Unlock()
		// After a failure the model holds changes that the database may not.
		if c.whole = false; committed {
			c.publish(open.Version)
			transaction.Committed()
		}
	}()
	err := c.store.Write(ctx, c.account, func(tx *store.Tx) error {
		if err := lookUp(tx, batch); err != nil {
			return err
		}
		c.mu.Lock()
		if open = tx; !c.loaded() || c.committed != tx.Version {
			if err := c.catchUp(tx); err != nil {
				return err
			}
		}
		transaction = c.model.Begin(tx)
		for _, w := range batch {
			if err := w.Apply(transaction); err != nil {
				return err
			}
		}
		return transaction.Finish()
	})
	committed = err == nil
	c.meters.add(len(batch), time.Since(began), err)
	return err
}

func lookUp[T Transaction](tx *store.Tx, batch []Write[T]) error {
	for _, w := range batch {
		if w.LookUp != nil {
			if err := w.LookUp(tx); err != nil {
				return err
			}
		}
	}
	return tx.Settle()
}

// Stats is what a Cache has written since it was made.
type Stats struct {
	// Writes counts those that shared the Commits, and CommitTime is what those took in all.
	Writes, Commits, FailedCommits int64
	CommitTime                     time.Duration
}

type meters struct{ writes, commits, failedCommits, commitTime atomic.Int64 }

func (m *meters) add(writes int, took time.Duration, err error) {
	m.writes.Add(int64(writes))
	m.commits.Add(1)
	m.commitTime.Add(int64(took))
	if err != nil {
		m.failedCommits.Add(1)
	}
}

// Stats may be called at any time.
func (c *Cache[M, T]) Stats() Stats {
	m := &c.meters
	return Stats{m.writes.Load(), m.commits.Load(), m.failedCommits.Load(), time.Duration(m.commitTime.Load())}
}
