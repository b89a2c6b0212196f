//go:build system

package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

// atOnce is how many machines enrol or report at the same moment, when they are not following the server.
const atOnce = 2000

// The agent's waits after a failure, before jitter.
const firstRetry, lastRetry = 5 * time.Second, time.Minute

// swarm is machines that make an agent's requests, in its order and through its client, and apply nothing.
type swarm struct {
	bench    *bench
	machines []*machine
	// online counts those whose last poll was answered, and failures the requests that failed.
	online, failures atomic.Int64
	// offeredAt and reportedAt are the last times at which one was offered new work, and sent a result.
	offeredAt, reportedAt atomic.Pointer[time.Time]
	reports               atomic.Int64
}

type machine struct {
	*client.Agent
	swarm    *swarm
	hostname string
	applied  protocol.WorkID
}

// enrol adds machines, all through one token and from one address.
func (b *bench) enrol(environment string, count int) *swarm {
	token := post[protocol.EnrollmentToken](b, protocol.PathEnrollmentTokens, protocol.EnrollmentRequest{EnvironmentSlug: environment, RingSlug: "web", MaxUses: &count})
	s := &swarm{bench: b, machines: make([]*machine, count)}
	for i := range s.machines {
		s.machines[i] = &machine{swarm: s, hostname: fmt.Sprintf("%s-%05d", environment, i)}
	}
	s.each(func(m *machine) error {
		credentials, err := client.Enroll(b.ctx, b.server.Address, token.Token, m.hostname, nil)
		if err == nil {
			m.Agent, err = client.NewAgent(credentials, nil)
		}
		return err
	})
	return s
}

// each has every machine act once, many at a time.
func (s *swarm) each(act func(*machine) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, m := range s.machines {
		group.Go(func() error { return act(m) })
	}
	s.bench.check(group.Wait())
}

// follow has every machine poll and do as it is told, and returns once all are connected.
func (s *swarm) follow() (stop func()) {
	ctx, cancel := context.WithCancel(s.bench.ctx)
	var running sync.WaitGroup
	for _, m := range s.machines {
		running.Go(func() { m.follow(ctx) })
	}
	s.awaitOnline()
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *swarm) awaitOnline() {
	s.bench.await(func() bool { return int(s.online.Load()) == len(s.machines) })
}

func (m *machine) follow(ctx context.Context) {
	// An agent that starts waits up to a second.
	for wait, retry := rand.N(time.Second), firstRetry; ; retry = min(2*retry, lastRetry) {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		etag, err := m.exchange(ctx, "")
		if err == nil {
			retry = firstRetry
			m.swarm.online.Add(1)
			for err == nil {
				etag, err = m.exchange(ctx, etag)
			}
			m.swarm.online.Add(-1)
		}
		m.swarm.failures.Add(1)
		wait = retry - rand.N(retry/2)
	}
}

// exchange polls once, and acts on the answer.
func (m *machine) exchange(ctx context.Context, etag string) (string, error) {
	assignment, err := m.Poll(ctx, protocol.Poll{ETag: etag, WaitSeconds: 150 + rand.N(150), Status: protocol.AgentStatus{
		ReleaseUUID: m.applied.ReleaseUUID, BootID: "5a1d0c3e-7b52-4c1f-9a60-2f8e4d7c9b11", Version: "v0.1.0",
	}})
	if assignment == nil {
		return etag, err
	}
	if order := assignment.Preview; order != nil {
		if err := m.pull(ctx, order.Pull, order.Work); err != nil {
			return "", err
		}
		return assignment.ETag, m.AnswerPreview(ctx, protocol.PreviewAnswer{UUID: order.UUID, Units: pass.Resources[:changed]})
	}
	work := assignment.Work
	if work == nil || work.WorkID == m.applied {
		return assignment.ETag, nil
	}
	m.swarm.offeredAt.Store(new(time.Now()))
	if work.ReleaseUUID != m.applied.ReleaseUUID {
		if err := m.pull(ctx, *assignment.Pull, *work); err != nil {
			return "", err
		}
	}
	m.swarm.reportedAt.Store(new(time.Now()))
	if err := m.Report(ctx, protocol.Report{Results: []protocol.Result{result(work.WorkID)}}); err != nil {
		return "", err
	}
	m.applied = work.WorkID
	m.swarm.reports.Add(1)
	return assignment.ETag, nil
}

var pass = protocol.NewPass("", "", units(), false)

func result(work protocol.WorkID) protocol.Result {
	return protocol.Result{ID: uuid.NewString(), WorkID: work, StartedAt: time.Now(), FinishedAt: time.Now(), Pass: pass}
}

func (m *machine) pull(ctx context.Context, pull protocol.Pull, work protocol.Work) error {
	return m.Pull(ctx, pull, func(tarball io.Reader) error {
		digest := sha256.New()
		if _, err := io.Copy(digest, tarball); err != nil {
			return err
		}
		if hex.EncodeToString(digest.Sum(nil)) != work.Artifact.SHA256 {
			m.swarm.bench.check(errors.New("a release arrived damaged"))
		}
		return nil
	})
}
