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
	key     string
	lineage pki.Lineage
}

// Agent takes the identity that a connection has proved. Each call on it checks that it still counts.
func (p *Plane) Agent(identity pki.Machine, key string) Agent {
	return Agent{account: p.account(identity.Account), uuid: identity.UUID, key: key, lineage: identity.Lineage}
}

var errLockedOut = refuse(http.StatusUnauthorized, "this machine has been deleted or taken over: enrol it again")

func (a Agent) machine(s *model) (*machine, error) {
	if m := s.machines.Rows[a.uuid]; m != nil && (slices.Contains(m.Keys, a.key) || a.renewedUnnoticed(m)) {
		return m, nil
	}
	return nil, errLockedOut
}

// renewedUnnoticed reports whether the certificate is from a renewal that the database has lost, as in a restore.
// A takeover starts another lineage, so it still locks out every earlier certificate.
func (a Agent) renewedUnnoticed(m *machine) bool {
	return a.lineage.Enrollment == m.enrollment() && a.lineage.Renewals > m.Lineage.Renewals
}

func (m *machine) enrollment() string { return cmp.Or(m.Lineage.Enrollment, m.Keys[0]) }

func (a Agent) on(look func(*model, *machine) error) func(*model) error {
	return func(s *model) error {
		m, err := a.machine(s)
		if err != nil {
			return err
		}
		return look(s, m)
	}
}

func (a Agent) read(ctx context.Context, look func(*model, *machine) error) error {
	return orLockedOut(a.account.Read(ctx, a.on(look)))
}

func (a Agent) write(ctx context.Context, apply func(*txn, *machine) error) error {
	return a.writeAfter(ctx, nil, apply)
}

// writeAfter is write for an operation with a lookUp.
func (a Agent) writeAfter(ctx context.Context, lookUp func(*store.Tx) error, apply func(*txn, *machine) error) error {
	return orLockedOut(a.account.writeAfter(ctx, systemActor, lookUp, func(c *txn) error {
		m, err := a.machine(c.model)
		if err != nil {
			return err
		}
		return apply(c, m)
	}))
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
	var lineage pki.Lineage
	err = a.write(ctx, func(c *txn, m *machine) error {
		lineage = pki.Lineage{Enrollment: m.enrollment(), Renewals: max(m.Lineage.Renewals, a.lineage.Renewals) + 1}
		hostname, m.Keys, m.Lineage = m.Hostname, []string{key, a.key}, lineage
		c.machines.Save(c, m)
		return nil
	})
	if err != nil {
		return protocol.Identity{}, err
	}
	return a.account.plane.identity(pki.Machine{Account: a.account.uuid, UUID: a.uuid, Lineage: lineage}, hostname, request.CSR)
}

// hear stores what a machine says of itself, when that is news.
func (a Agent) hear(ctx context.Context, status protocol.AgentStatus) error {
	if len(status.PausedResources) == 0 {
		status.PausedResources = nil
	}
	status.Features = usedFeatures(status.Features)
	var news bool
	err := a.read(ctx, func(s *model, m *machine) error {
		news = m.Retired || s.plane.now().Sub(m.LastSeen) > heardEvery || !reflect.DeepEqual(m.Agent, status)
		return nil
	})
	if err != nil || !news {
		return err
	}
	return a.write(ctx, func(c *txn, m *machine) error {
		before := m.Agent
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
func (c *txn) noteBoot(m *machine, last string) error {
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

func (c *txn) noteLocalPause(m *machine, was bool) error {
	if m.Agent.LocalPause == was {
		return nil
	}
	c.actor = "machine " + m.Hostname
	return c.logPause(c.machines.Kind, m.UUID, m.Hostname, protocol.Pause{
		ConfigPaused: m.Agent.LocalPause, ConfigPauseReason: phrase.Clip(m.Agent.LocalPauseReason, maxNoteBytes),
	})
}

// assignment returns nil while the machine's assignment has the ETag known.
func (a Agent) assignment(ctx context.Context, known string, woken bool) (*protocol.Assignment, error) {
	for {
		var finish func() (*protocol.Assignment, error)
		var unrecorded bool
		err := a.account.ReadCached(a.on(func(s *model, m *machine) error {
			decision := s.rules.Assign(m.UUID, s.plane.now())
			// A pull that found nothing would count as the release's failure.
			if release := decision.Work.ReleaseUUID; decision.Action == rollout.Take && release != m.Applied.ReleaseUUID && !a.account.published(release) {
				decision.Action, decision.Work, decision.NeedsOffer = rollout.Keep, protocol.WorkID{}, false
			}
			if unrecorded = decision.NeedsOffer || m.Disconnected; !unrecorded {
				finish = s.assignment(m, decision, known)
			}
			return nil
		}))
		if err != nil {
			return nil, err
		}
		if !unrecorded {
			return finish()
		}
		if err := a.offer(ctx, woken); err != nil {
			return nil, err
		}
	}
}

// offer makes an offer durable before it is sent, so that a restart cannot forget who was given what.
func (a Agent) offer(ctx context.Context, woken bool) error {
	if woken {
		end, err := a.account.offers.Take(ctx)
		if err != nil {
			return err
		}
		defer end()
	}
	return a.write(ctx, func(c *txn, m *machine) error {
		c.rules.SetDisconnected(m.UUID, false)
		c.rules.Offer(m.UUID, c.now)
		return nil
	})
}

// assignment returns the rest of its job, which needs no lock.
func (s *model) assignment(m *machine, decision rollout.Decision, known string) func() (*protocol.Assignment, error) {
	asked := s.previewAsking(m)
	view := decision.View
	decision.View = nil // the work's ID stands for it
	if decision.NoRevert {
		decision.OnFailure = protocol.OnFailureHold // for an agent that does not know Work.NoRevert
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %s", decision, asked))
	assignment := &protocol.Assignment{
		ETag: hex.EncodeToString(sum[:12]), Yanked: decision.Yanked, OnFailure: decision.OnFailure,
		Paused: decision.Pause.ConfigPaused, PauseReason: decision.Pause.ConfigPauseReason,
	}
	if assignment.ETag == known {
		return func() (*protocol.Assignment, error) { return nil, nil }
	}
	job, order := s.renderJob(m, s.releases.Rows[decision.Work.ReleaseUUID], view), s.previewOrder(m)
	offeredAt := m.OfferedAtMS()
	return func() (_ *protocol.Assignment, err error) {
		if decision.Action != rollout.Keep {
			work, err := job.work()
			if err != nil {
				return nil, err
			}
			work.NoRevert, work.Retry = decision.NoRevert, decision.Retry
			work.WorkID, work.Prune, work.OfferedAtMS, assignment.Work = decision.Work, decision.Prune, offeredAt, &work
		}
		if decision.Action == rollout.Take {
			pull, err := s.plane.registry.Pull(s.uuid, assignment.Work.Artifact.SHA256, time.Time{})
			if err != nil {
				return nil, err
			}
			assignment.Pull = &pull
		}
		if order != nil {
			assignment.Preview, err = order()
		}
		return assignment, err
	}
}
