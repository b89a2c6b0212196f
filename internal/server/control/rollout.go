package control

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// findRollout takes a rollout's UUID, its release's key, or protocol.LatestRollout.
func (s *model) findRollout(key string) (protocol.Rollout, error) {
	if r, err := s.rules.Rollout(key); err == nil {
		return r, nil
	}
	released, _ := s.findRelease(key)
	for _, r := range s.rules.Rollouts() {
		if key == protocol.LatestRollout || released != nil && r.ReleaseUUID == released.UUID {
			return r, nil
		}
	}
	if key == protocol.LatestRollout {
		return protocol.Rollout{}, refuse(http.StatusNotFound, "nothing has been rolled out yet")
	}
	return protocol.Rollout{}, refuse(http.StatusNotFound, "there is no rollout %.300q", key)
}

// RolloutQuery selects rollouts. Search looks in their releases' versions.
type RolloutQuery struct {
	Query
	Status protocol.RolloutState
}

// Rollouts lists rollouts, the last one started first.
func (s *Session) Rollouts(ctx context.Context, query RolloutQuery) (List[protocol.Rollout], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Rollout], error) {
		rollouts := slices.DeleteFunc(s.rules.Rollouts(), func(r protocol.Rollout) bool {
			return !unsetOr(query.Status, r.Status) || !query.matches(s.releases.Rows[r.ReleaseUUID].Names()...)
		})
		return page(rollouts, query.Query, func(r protocol.Rollout) protocol.Rollout { return r }), nil
	})
}

// Rollout returns one rollout.
func (s *Session) Rollout(ctx context.Context, key string) (protocol.Rollout, error) {
	return reading(ctx, s, func(s *model) (protocol.Rollout, error) { return s.findRollout(key) })
}

// StartRollout rolls a release out, or starts its rollout again.
func (s *Session) StartRollout(ctx context.Context, request protocol.RolloutRequest) (protocol.Rollout, error) {
	return s.steer(ctx, func(c *txn) (string, error) {
		r, err := c.findRelease(request.ReleaseUUID)
		if err != nil {
			return "", err
		}
		id, err := c.rules.Start(rollout.Request{ReleaseUUID: r.UUID, Protected: request.Protected, Force: request.Force}, c.now)
		return id, ruled(err)
	})
}

// HaltRollout stops a running rollout.
func (s *Session) HaltRollout(ctx context.Context, key, reason string) (protocol.Rollout, error) {
	return s.steerExisting(ctx, key, reason, func(c *txn, id string) error { return c.rules.Halt(id, reason, c.now) })
}

// CancelRollout gives up a running or halted rollout.
func (s *Session) CancelRollout(ctx context.Context, key, reason string) (protocol.Rollout, error) {
	return s.steerExisting(ctx, key, reason, func(c *txn, id string) error { return c.rules.Cancel(id, reason, c.now) })
}

// ApproveRollout lets a rollout into the environment at which it waits.
func (s *Session) ApproveRollout(ctx context.Context, key string, approval protocol.Approval) (protocol.Rollout, error) {
	return s.steerExisting(ctx, key, "", func(c *txn, id string) error { return c.rules.Approve(id, approval.EnvironmentSlug, c.now) })
}

func (s *Session) steerExisting(ctx context.Context, key, reason string, verb func(c *txn, id string) error) (protocol.Rollout, error) {
	return s.steer(ctx, func(c *txn) (string, error) {
		r, err := c.findRollout(key)
		if err = cmp.Or(err, checkReason(reason)); err != nil {
			return "", err
		}
		return r.UUID, ruled(verb(c, r.UUID))
	})
}

// steer returns the rollout that verb names, once the rules have drawn their consequences.
func (s *Session) steer(ctx context.Context, verb func(*txn) (id string, err error)) (protocol.Rollout, error) {
	id, err := writing(ctx, s, verb)
	if err != nil {
		return protocol.Rollout{}, err
	}
	return s.Rollout(ctx, id)
}

// StatusQuery selects the machines that a status lists. Its summary always covers them all.
type StatusQuery = rollout.Query

// RolloutStatus is the live view of a rollout.
func (s *Session) RolloutStatus(ctx context.Context, key string, query StatusQuery) (protocol.RolloutStatus, error) {
	return reading(ctx, s, func(s *model) (protocol.RolloutStatus, error) {
		r, err := s.findRollout(key)
		if err != nil {
			return protocol.RolloutStatus{}, err
		}
		status, err := s.rules.Status(r.UUID, query, s.plane.now())
		return status, ruled(err)
	})
}

// namedMachines is how many machines a group names.
const namedMachines = 10

// addHostname keeps the first few hostnames, in order.
func addHostname(first []string, hostname string) []string {
	at, _ := slices.BinarySearch(first, hostname)
	if at == namedMachines {
		return first
	}
	first = slices.Insert(first, at, hostname)
	return first[:min(len(first), namedMachines)]
}

// RolloutFailures groups the machines that are failing on a rollout's release by cause, the commonest first.
func (s *Session) RolloutFailures(ctx context.Context, key string) ([]protocol.FailureGroup, error) {
	return reading(ctx, s, func(s *model) ([]protocol.FailureGroup, error) {
		r, err := s.findRollout(key)
		if err != nil {
			return nil, err
		}
		if final, ok := s.rules.FinalFailures(r.UUID); ok {
			return final, nil
		}
		return s.failuresOn(r.ReleaseUUID), nil
	})
}

func (s *model) failuresOn(release string) []protocol.FailureGroup {
	groups := map[failure]protocol.FailureGroup{}
	for _, m := range s.machines.Rows {
		if !m.Result.Failed || m.Result.ReleaseUUID != release {
			continue
		}
		for _, cause := range m.Failures {
			group := groups[cause]
			groups[cause] = protocol.FailureGroup{
				Ref: cause.Ref, Reason: cause.Reason, Machines: group.Machines + 1, Hostnames: addHostname(group.Hostnames, m.Hostname),
				NotUndone: addRemnants(group.NotUndone, m.NotUndone),
			}
		}
	}
	sorted := slices.AppendSeq([]protocol.FailureGroup{}, maps.Values(groups))
	slices.SortFunc(sorted, func(a, b protocol.FailureGroup) int {
		return cmp.Or(cmp.Compare(b.Machines, a.Machines), strings.Compare(a.Ref, b.Ref), strings.Compare(a.Reason, b.Reason))
	})
	return sorted
}
