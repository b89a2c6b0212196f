package control

import (
	"context"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// ReapplyEnvironment makes an environment's machines apply their release again.
func (s *Session) ReapplyEnvironment(ctx context.Context, key string, request protocol.ReapplyRequest) (protocol.Reapplied, error) {
	return writing(ctx, s, func(c *txn) (protocol.Reapplied, error) {
		env, err := c.environments.Find(key)
		if err != nil {
			return protocol.Reapplied{}, err
		}
		return c.reapplied(c.environments.Kind, env.UUID, env.Slug, request, c.rules.ReapplyEnvironment(env.Slug)...)
	})
}

// ReapplyRing makes a ring's machines apply their release again.
func (s *Session) ReapplyRing(ctx context.Context, key string, request protocol.ReapplyRequest) (protocol.Reapplied, error) {
	return writing(ctx, s, func(c *txn) (protocol.Reapplied, error) {
		ring, err := c.rings.Find(key)
		if err != nil {
			return protocol.Reapplied{}, err
		}
		return c.reapplied(c.rings.Kind, ring.UUID, ring.Slug, request, c.rules.ReapplyRing(ring.Slug)...)
	})
}

// ReapplyMachine makes a machine apply its release again.
func (s *Session) ReapplyMachine(ctx context.Context, key string, request protocol.ReapplyRequest) (protocol.Reapplied, error) {
	return writing(ctx, s, func(c *txn) (protocol.Reapplied, error) {
		m, err := c.machines.Find(key)
		if err != nil {
			return protocol.Reapplied{}, err
		}
		if request.Prune && m.TooOldToPrune() {
			return protocol.Reapplied{}, conflict("prune: the agent of %s is too old to prune, so upgrade it first", m.Hostname)
		}
		c.rules.ReapplyMachine(m.UUID)
		return c.reapplied(c.machines.Kind, m.UUID, m.Hostname, request, &m.Machine)
	})
}

// reapplied finishes the reapply of an object, whose machines have just got their new generation.
func (c *txn) reapplied(kind, id, name string, request protocol.ReapplyRequest, machines ...*rollout.Machine) (protocol.Reapplied, error) {
	result := protocol.Reapplied{Machines: len(machines), RolloutRunning: c.rules.Running() != ""}
	if !request.Prune {
		return result, c.log(kind+".reapplied", id, "The %s %s was told to reapply.", kind, name)
	}
	for _, m := range machines {
		c.rules.Prune(m.UUID)
		if m.TooOldToPrune() {
			result.TooOld, result.TooOldHostnames = result.TooOld+1, addHostname(result.TooOldHostnames, m.Hostname)
		}
	}
	return result, c.log(kind+".reapplied", id, "The %s %s was told to reapply, and to prune its leftovers.", kind, name)
}
