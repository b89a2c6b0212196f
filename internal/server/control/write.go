package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
	"kedge/internal/server/state"
	"kedge/internal/server/store"
)

// systemActor is who the log names for what nobody asked for.
const systemActor = "kedge"

// advanceSlice is how long the rules may work in one commit. A large fleet is looked at over many, between which
// other requests are served.
const advanceSlice = 15 * time.Millisecond

// txn is a write in progress: the model, and the transaction that will make it true.
type txn struct {
	*model
	state.Unsaved
	tx    *store.Tx
	now   time.Time
	actor string
	// stored holds the results and drift records that this transaction has added.
	stored map[recordKey]bool
	// woken gathers the machines to wake after the commit.
	woken rollout.Changes
	// background means that there is new work for Run.
	background bool
}

// Begin implements state.Model.
func (s *model) Begin(tx *store.Tx) *txn {
	return &txn{model: s, tx: tx, now: s.plane.now(), stored: map[recordKey]bool{}}
}

// write runs apply with the account locked and up to date, lets the rollout rules draw their consequences,
// and returns once all of it is durable. An apply that refuses must not have changed anything.
func (a *account) write(ctx context.Context, actor string, apply func(*txn) error) error {
	return a.writeAfter(ctx, actor, nil, apply)
}

// writeAfter is write with a state.Write.LookUp.
func (a *account) writeAfter(ctx context.Context, actor string, lookUp func(*store.Tx) error, apply func(*txn) error) error {
	var own error
	shared := a.Write(state.Write[*txn]{LookUp: lookUp, Apply: func(c *txn) error {
		if own = ctx.Err(); own != nil {
			return nil
		}
		c.actor = actor
		if own = apply(c); own != nil && !isRefusal(own) {
			return own
		}
		return c.collect()
	}})
	return cmp.Or(shared, own)
}

// Finish implements state.Transaction.
func (c *txn) Finish() error {
	c.actor = systemActor
	c.yieldAt = time.Now().Add(advanceSlice)
	c.rules.Advance(c.now)
	c.background = c.background || c.rules.Due(c.now)
	if err := c.collect(); err != nil {
		return err
	}
	if c.Invalid() {
		return errors.New("cannot read a release from the database")
	}
	return c.Flush(c.tx)
}

// Committed implements state.Transaction.
func (c *txn) Committed() {
	c.wake(c.woken)
	if c.background {
		select {
		case c.plane.nudge <- struct{}{}:
		default:
		}
	}
}

// collect takes over what the rollout rules have changed.
func (c *txn) collect() error {
	changes := c.rules.Drain()
	for _, r := range changes.Rollouts {
		c.rollouts.Save(c, r)
	}
	for _, m := range changes.Machines {
		if row := c.machines.Rows[m.UUID]; row != nil {
			c.machines.Save(c, row)
		}
	}
	c.collectChanges(changes)
	if changes.Reapplies != nil {
		c.reapplies.Save(c, changes.Reapplies)
	}
	c.woken.Wake = append(c.woken.Wake, changes.Wake...)
	c.woken.WakeAll = c.woken.WakeAll || changes.WakeAll
	for _, event := range changes.Events {
		failures := func() []protocol.FailureGroup { return c.failuresOn(event.ReleaseUUID) }
		if r := c.rules.Chronicle(event, c.actor, c.now, failures); r != nil {
			c.rollouts.Save(c, r)
		}
		if err := c.log(string(event.Kind), cmp.Or(event.MachineUUID, event.RolloutUUID, event.ChangeUUID), "%s", event.Text); err != nil {
			return err
		}
	}
	return nil
}
