package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/pki"
	"kedge/internal/server/rollout"
	"kedge/internal/server/store"
)

// Agent is the access of one machine's certificate: to its own assignment and its own results.
type Agent struct {
	account *account
	uuid    string
	// key is the fingerprint of the certificate's public key.
	key string
}

// Agent takes the identity that a connection has proved. Each call on it checks that it still counts.
func (p *Plane) Agent(identity pki.Machine, key string) Agent {
	return Agent{account: p.account(identity.Account), uuid: identity.UUID, key: key}
}

var errLockedOut = refuse(http.StatusUnauthorized, "this machine has been deleted or taken over: enrol it again")

func (a Agent) machine(s *state) (*machine, error) {
	if m := s.machines.rows[a.uuid]; m != nil && slices.Contains(m.Keys, a.key) {
		return m, nil
	}
	return nil, errLockedOut
}

func (a Agent) on(look func(*state, *machine) error) func(*state) error {
	return func(s *state) error {
		m, err := a.machine(s)
		if err != nil {
			return err
		}
		return look(s, m)
	}
}

func (a Agent) read(ctx context.Context, look func(*state, *machine) error) error {
	return orLockedOut(a.account.read(ctx, a.on(look)))
}

func (a Agent) write(ctx context.Context, apply func(*change, *machine) error) error {
	return a.writeAfter(ctx, nil, apply)
}

// writeAfter is write for an operation with a lookUp.
func (a Agent) writeAfter(ctx context.Context, lookUp func(*store.Tx) error, apply func(*change, *machine) error) error {
	return orLockedOut(a.account.submit(&operation{ctx: ctx, actor: systemActor, lookUp: lookUp, apply: func(c *change) error {
		m, err := a.machine(c.state)
		if err != nil {
			return err
		}
		return apply(c, m)
	}}))
}

// orLockedOut is for a machine whose whole account is gone, as after a restore.
func orLockedOut(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return errLockedOut
	}
	return err
}

// Renew certifies a new key. The one in use stays good, in case the answer is lost.
func (a Agent) Renew(ctx context.Context, request protocol.RenewRequest) (protocol.Identity, error) {
	key, err := pki.RequestKey(request.CSR)
	if err != nil {
		return protocol.Identity{}, inField("csr", err)
	}
	var hostname string
	err = a.write(ctx, func(c *change, m *machine) error {
		hostname, m.Keys = m.Hostname, []string{key, a.key}
		c.machines.save(c, m)
		return nil
	})
	if err != nil {
		return protocol.Identity{}, err
	}
	return a.account.plane.identity(a.account, a.uuid, hostname, request.CSR)
}

// hear stores what a machine says of itself, when that is news.
func (a Agent) hear(ctx context.Context, status protocol.AgentStatus) error {
	if len(status.PausedResources) == 0 {
		status.PausedResources = nil
	}
	status.Features = usedFeatures(status.Features)
	var news bool
	err := a.read(ctx, func(s *state, m *machine) error {
		news = m.Retired || s.plane.now().Sub(m.LastSeen) > heardEvery || !reflect.DeepEqual(m.Agent, status)
		return nil
	})
	if err != nil || !news {
		return err
	}
	return a.write(ctx, func(c *change, m *machine) error {
		before := m.Agent
		m.Disconnected = false
		c.rules.Heard(m.UUID, status, c.now)
		return cmp.Or(c.noteBoot(m, before.BootID), c.noteLocalPause(m, before.LocalPause))
	})
}

// usedFeatures keeps, in one order, the features that the server acts on. No other is worth a write or memory.
func usedFeatures(offered []protocol.Feature) (used []protocol.Feature) {
	for _, feature := range []protocol.Feature{protocol.FeaturePrune} {
		if slices.Contains(offered, feature) {
			used = append(used, feature)
		}
	}
	return used
}

// noteBoot flags a machine that returns to an earlier boot, which only two copies of it can do.
func (c *change) noteBoot(m *machine, last string) error {
	if m.Agent.BootID == last {
		return nil
	}
	returned, known := m.Agent.BootID != "" && m.Agent.BootID == m.PreviousBoot, c.now.Sub(m.ClonedAt) < clonedFor
	if m.PreviousBoot = last; returned {
		m.ClonedAt = c.now
	}
	if !returned || known {
		return nil
	}
	return c.log("machine.cloned", m.UUID, "Two machines are using the identity of %s. Enrol one of them under another hostname.", m.Hostname)
}

func (c *change) noteLocalPause(m *machine, was bool) error {
	if m.Agent.LocalPause == was {
		return nil
	}
	c.actor = "machine " + m.Hostname
	return c.logPause(c.machines.kind, m.UUID, m.Hostname, protocol.Pause{
		ConfigPaused: m.Agent.LocalPause, ConfigPauseReason: phrase.Clip(m.Agent.LocalPauseReason, maxNoteBytes),
	})
}

// assignment returns nil while the machine's assignment has the ETag known.
func (a Agent) assignment(ctx context.Context, known string) (*protocol.Assignment, error) {
	for {
		var assignment *protocol.Assignment
		var unrecorded bool
		err := a.account.readCached(a.on(func(s *state, m *machine) (err error) {
			decision := s.rules.Assign(m.UUID, s.plane.now())
			// A pull that found nothing would count as the release's failure.
			if release := decision.Work.ReleaseUUID; decision.Action == rollout.Take && release != m.Applied.ReleaseUUID && !a.account.published(release) {
				decision.Action, decision.Work, decision.NeedsOffer = rollout.Keep, protocol.WorkID{}, false
			}
			if unrecorded = decision.NeedsOffer || m.Disconnected; !unrecorded {
				assignment, err = s.assignment(m, decision, known)
			}
			return err
		}))
		if err != nil || !unrecorded {
			return assignment, err
		}
		// An offer is durable before it is sent, so that a restart cannot forget who was given what.
		err = a.write(ctx, func(c *change, m *machine) error {
			m.Disconnected = false
			c.machines.save(c, m)
			c.rules.Offer(m.UUID, c.now)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
}

func (s *state) assignment(m *machine, decision rollout.Decision, known string) (*protocol.Assignment, error) {
	asked := s.previewAsking(m)
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %s", decision, asked))
	assignment := &protocol.Assignment{
		ETag: hex.EncodeToString(sum[:12]), Yanked: decision.Yanked, OnFailure: decision.OnFailure,
		Paused: decision.Pause.ConfigPaused, PauseReason: decision.Pause.ConfigPauseReason,
	}
	if assignment.ETag == known {
		return nil, nil
	}
	if decision.Action != rollout.Keep {
		work, err := s.render(m, s.releases.rows[decision.Work.ReleaseUUID])
		if err != nil {
			return nil, err
		}
		work.WorkID, work.Prune, work.Retry, assignment.Work = decision.Work, decision.Prune, decision.Retry, &work
	}
	if decision.Action == rollout.Take {
		pull, err := s.plane.registry.Pull(s.uuid, assignment.Work.Artifact.SHA256, time.Time{})
		if err != nil {
			return nil, err
		}
		assignment.Pull = &pull
	}
	var err error
	if asked != "" {
		assignment.Preview, err = s.previewOrder(m)
	}
	return assignment, err
}
