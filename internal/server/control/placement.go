package control

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
	"kedge/internal/server/state"
)

// Environments are the promotion tiers, listed in promotion order.
func (s *Session) Environments() Collection[protocol.Environment, protocol.EnvironmentChange] {
	return collection[protocol.Environment, protocol.Environment, protocol.EnvironmentChange]{
		session: s,
		table:   func(s *model) *state.Table[protocol.Environment] { return s.environments },
		fresh: func(c *txn, _ protocol.EnvironmentChange) protocol.Environment {
			// Last by default: a new tier must never slip in before the tested one.
			last := 0
			for _, other := range c.environments.Rows {
				last = max(last, other.PromotionOrder)
			}
			return protocol.Environment{
				UUID: uuid.NewString(), PromotionOrder: last + 10, ConfigValues: protocol.Values{},
				MaintenanceWindows: []protocol.Window{}, CreatedAt: c.now,
			}
		},
		apply: applyEnvironment,
		view:  copyOf[protocol.Environment],
		order: func(a, b *protocol.Environment) int {
			return cmp.Or(cmp.Compare(a.PromotionOrder, b.PromotionOrder), strings.Compare(a.Slug, b.Slug))
		},
		removing: func(c *txn, env *protocol.Environment) error {
			for _, row := range c.secrets.Rows {
				if row.Own[env.Slug] != nil {
					return conflict("the environment %s still has its own value of the secret %s", env.Slug, row.Name)
				}
			}
			return c.unused("environment", env.Slug, func(m *machine) bool { return m.Environment == env.Slug })
		},
	}
}

func applyEnvironment(_ *txn, env *protocol.Environment, edit protocol.EnvironmentChange) error {
	if err := assignName("slug", &env.Slug, edit.Slug, checkSlug); err != nil {
		return err
	}
	assign(&env.Name, edit.Name)
	assign(&env.PromotionOrder, edit.PromotionOrder)
	assign(&env.RequiresApproval, edit.RequiresApproval)
	assign(&env.SoakSeconds, edit.SoakSeconds)
	assign(&env.OfflineTolerancePct, edit.OfflineTolerancePct)
	assign(&env.MaintenanceWindows, edit.MaintenanceWindows)
	env.Name = cmp.Or(env.Name, env.Slug)
	return cmp.Or(
		checkLength("name", env.Name, maxNameBytes),
		assignValues(&env.ConfigValues, edit.ConfigValues, edit.ExpectedValues),
		ruled(rollout.CheckEnvironment(*env)),
	)
}

// Rings are the blast-radius partitions.
func (s *Session) Rings() Collection[protocol.Ring, protocol.RingChange] {
	return collection[protocol.Ring, protocol.Ring, protocol.RingChange]{
		session: s,
		table:   func(s *model) *state.Table[protocol.Ring] { return s.rings },
		fresh: func(c *txn, edit protocol.RingChange) protocol.Ring {
			ring := protocol.Ring{
				UUID: uuid.NewString(), ConfigValues: protocol.Values{}, WaveLadder: rollout.DefaultLadder(),
				OnFailure: protocol.OnFailureRevert, CreatedAt: c.now,
			}
			if edit.FailureCountThreshold == nil {
				ring.FailureCountThreshold, ring.FailurePctThreshold = rollout.DefaultFailureCount, rollout.DefaultFailurePct
			}
			return ring
		},
		apply: applyRing,
		view:  viewRing,
		removing: func(c *txn, ring *protocol.Ring) error {
			for _, other := range c.rings.Rows {
				if slices.Contains(other.After, ring.Slug) {
					return conflict("the ring %s comes after %s", other.Slug, ring.Slug)
				}
			}
			return c.unused("ring", ring.Slug, func(m *machine) bool { return m.Ring == ring.Slug })
		},
	}
}

// viewRing gives a ring that was stored without an order an empty one.
func viewRing(stored *protocol.Ring) protocol.Ring {
	ring := *stored
	ring.After = append([]string{}, ring.After...)
	return ring
}

func applyRing(c *txn, ring *protocol.Ring, edit protocol.RingChange) error {
	if err := assignName("slug", &ring.Slug, edit.Slug, checkSlug); err != nil {
		return err
	}
	assign(&ring.Name, edit.Name)
	assign(&ring.WaveLadder, edit.WaveLadder)
	ring.Waves = ring.Waves && edit.WaveLadder == nil
	assign(&ring.Waves, edit.Waves)
	assign(&ring.After, edit.After)
	ring.After = sortedSet(ring.After)
	assign(&ring.FailureCountThreshold, edit.FailureCountThreshold)
	assign(&ring.FailurePctThreshold, edit.FailurePctThreshold)
	assign(&ring.MaxInFlight, edit.MaxInFlight)
	assign(&ring.MinSettleSeconds, edit.MinSettleSeconds)
	assign(&ring.StallTimeoutSeconds, edit.StallTimeoutSeconds)
	assign(&ring.OnFailure, edit.OnFailure)
	ring.Name = cmp.Or(ring.Name, ring.Slug)
	return cmp.Or(
		checkLength("name", ring.Name, maxNameBytes),
		assignValues(&ring.ConfigValues, edit.ConfigValues, edit.ExpectedValues),
		ruled(rollout.CheckRing(*ring)),
		ruled(c.rules.CheckOrder(*ring)),
	)
}

// unused refuses to delete what machines still have.
func (s *model) unused(kind, name string, has func(*machine) bool) error {
	users, first := 0, ""
	for _, m := range s.machines.Rows {
		if has(m) {
			users++
			first = min(cmp.Or(first, m.Hostname), m.Hostname)
		}
	}
	if users > 0 {
		return conflict("the %s %s still has %s, such as %s", kind, name, phrase.Count(users, "machine"), first)
	}
	return nil
}

// Pause returns the state of a tripped breaker. The zero protocol.Pause clears one.
func Pause(reason string) protocol.Pause {
	return protocol.Pause{ConfigPaused: true, ConfigPauseReason: reason}
}

// PauseEnvironment trips or clears an environment's breaker.
func (s *Session) PauseEnvironment(ctx context.Context, key string, pause protocol.Pause) (protocol.Environment, error) {
	return writing(ctx, s, func(c *txn) (protocol.Environment, error) {
		return setPause(c, c.environments, key, pause, func(env *protocol.Environment) { env.Pause = pause })
	})
}

// PauseRing trips or clears a ring's breaker.
func (s *Session) PauseRing(ctx context.Context, key string, pause protocol.Pause) (protocol.Ring, error) {
	return writing(ctx, s, func(c *txn) (protocol.Ring, error) {
		ring, err := setPause(c, c.rings, key, pause, func(ring *protocol.Ring) { ring.Pause = pause })
		return viewRing(&ring), err
	})
}

func setPause[T any](c *txn, t *state.Table[T], key string, pause protocol.Pause, set func(*T)) (view T, err error) {
	row, err := t.Find(key)
	if err = cmp.Or(err, checkReason(pause.ConfigPauseReason)); err != nil {
		return view, err
	}
	id, name := t.Identify(row)
	return *t.Edit(c, row, set), c.logPause(t.Kind, id, name, pause)
}

func (c *txn) logPause(kind, id, name string, pause protocol.Pause) error {
	if !pause.ConfigPaused {
		return c.log(kind+".unpaused", id, "The %s %s was unpaused.", kind, name)
	}
	return c.log(kind+".paused", id, "The %s %s was paused%s", kind, name, because(pause.ConfigPauseReason))
}

func checkReason(reason string) error { return checkLength("reason", reason, maxNoteBytes) }

// because ends a sentence.
func because(reason string) string {
	if reason == "" {
		return "."
	}
	return ": " + reason
}
