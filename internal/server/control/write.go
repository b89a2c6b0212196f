package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"kedge/internal/server/rollout"
	"kedge/internal/server/store"
)

const (
	// maxBatch bounds the writes that share a commit, and so how long readers wait for one.
	maxBatch        = 1000
	databaseTimeout = 2 * time.Minute
)

// systemActor is who the log names for what nobody asked for.
const systemActor = "kedge"

// change is a write in progress: the state, and the transaction that will make it true.
type change struct {
	*state
	tx    *store.Tx
	now   time.Time
	actor string
	// unsaved holds the rows to store, and nil for those to delete.
	unsaved map[objectKey]any
	// stored holds the results and drift records that this transaction has added.
	stored map[recordKey]bool
	// woken gathers the machines to wake after the commit.
	woken rollout.Changes
	// background means that there is new work for Run.
	background bool
}

type objectKey struct{ kind, id string }

type operation struct {
	ctx   context.Context
	actor string
	// lookUp, if set, asks the database what apply will need to know.
	lookUp func(*store.Tx) error
	apply  func(*change) error
	err    error
}

// write runs apply with the account locked and up to date, lets the rollout rules draw their consequences,
// and returns once all of it is durable. An apply that refuses must not have changed anything.
func (a *account) write(ctx context.Context, actor string, apply func(*change) error) error {
	return a.submit(&operation{ctx: ctx, actor: actor, apply: apply})
}

func (a *account) submit(op *operation) error {
	if err := a.writes.join(op); err != nil {
		return err
	}
	return op.err
}

func (a *account) commit(batch []*operation) error {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	var c *change
	began, committed := time.Now(), false
	defer func() {
		if c != nil {
			a.finish(c, committed)
		}
	}()
	err := a.plane.config.Store.Write(ctx, a.uuid, func(tx *store.Tx) error {
		if err := lookUp(tx, batch); err != nil {
			return err
		}
		a.mu.Lock()
		c = &change{tx: tx, now: a.plane.now(), unsaved: map[objectKey]any{}, stored: map[recordKey]bool{}}
		if !a.loaded() || a.state.committed != tx.Version {
			if err := a.catchUp(tx); err != nil {
				return err
			}
		}
		c.state = a.state
		return c.run(batch)
	})
	committed = err == nil
	a.meters.committed(len(batch), time.Since(began), err)
	return err
}

func lookUp(tx *store.Tx, batch []*operation) error {
	for _, op := range batch {
		if op.lookUp != nil {
			if err := op.lookUp(tx); err != nil {
				return err
			}
		}
	}
	return tx.Settle()
}

// finish releases mu. After a failure the state holds changes that the database may not, so it goes.
func (a *account) finish(c *change, committed bool) {
	defer a.mu.Unlock()
	if !committed {
		a.state = nil
		return
	}
	a.publish(c.tx.Version, c.woken)
	if c.background {
		select {
		case a.plane.nudge <- struct{}{}:
		default:
		}
	}
}

func (c *change) run(batch []*operation) error {
	for _, op := range batch {
		if op.err = op.ctx.Err(); op.err != nil {
			continue
		}
		c.actor = op.actor
		if op.err = op.apply(c); op.err != nil && !isRefusal(op.err) {
			return op.err
		}
		if err := c.collect(); err != nil {
			return err
		}
	}
	c.actor = systemActor
	c.warmHashes()
	c.rules.Advance(c.now)
	if err := c.collect(); err != nil {
		return err
	}
	if c.spoiled.Load() {
		return errors.New("cannot read a release from the database")
	}
	return c.store()
}

// collect takes over what the rollout rules have changed.
func (c *change) collect() error {
	changes := c.rules.Drain()
	for _, r := range changes.Rollouts {
		c.rollouts.save(c, r)
	}
	for _, m := range changes.Machines {
		if row := c.machines.rows[m.UUID]; row != nil {
			c.machines.save(c, row)
		}
	}
	if changes.Reapplies != nil {
		c.reapplies.save(c, changes.Reapplies)
	}
	c.woken.Wake = append(c.woken.Wake, changes.Wake...)
	c.woken.WakeAll = c.woken.WakeAll || changes.WakeAll
	for _, event := range changes.Events {
		if err := c.log(string(event.Kind), cmp.Or(event.MachineUUID, event.RolloutUUID), "%s", event.Text); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) store() error {
	objects := make([]store.Object, 0, len(c.unsaved))
	for key, row := range c.unsaved {
		object := store.Object{Kind: key.kind, ID: key.id}
		if row != nil {
			var err error
			if object.Body, err = json.Marshal(row); err != nil {
				return err
			}
		}
		objects = append(objects, object)
	}
	return c.tx.Save(objects)
}
