package sandbox

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/internal/protocol"
	"kedge/internal/server"
	"kedge/internal/server/control"
	"kedge/internal/server/pki"
)

// crowdWorkers is enough callers at once to fill the server's group commits.
const crowdWorkers = 500

// Crowd is many enrolled machines that have no agent, no disk and no connection. They call the control
// plane directly, so thousands take seconds to make. They do not outlive a restart of the server.
type Crowd []Member

// Member is one machine of a Crowd.
type Member struct {
	control.Agent
	UUID, Hostname string
}

// AddCrowd enrols count machines in an environment and a ring, with names such as prod-web-00001.
func (s *Sandbox) AddCrowd(ctx context.Context, environment, ring string, count int) (Crowd, error) {
	plane := s.Server.Plane
	operator, err := plane.Operator(ctx, server.DefaultAccount)
	if err != nil {
		return nil, err
	}
	account, err := operator.Account(ctx)
	if err != nil {
		return nil, err
	}
	token, err := operator.CreateEnrollmentToken(ctx, protocol.EnrollmentRequest{EnvironmentSlug: environment, RingSlug: ring, MaxUses: &count})
	if err != nil {
		return nil, err
	}
	csr, key, err := sharedKey()
	if err != nil {
		return nil, err
	}
	crowd := make(Crowd, count)
	return crowd, crowd.Each(func(i int, _ Member) error {
		hostname := fmt.Sprintf("%s-%s-%05d", environment, ring, i+1)
		identity, err := plane.Enroll(ctx, protocol.EnrollRequest{Token: token.Token, Hostname: hostname, CSR: csr})
		agent := plane.Agent(pki.Machine{Account: account.UUID, UUID: identity.MachineUUID}, key)
		crowd[i] = Member{Agent: agent, UUID: identity.MachineUUID, Hostname: hostname}
		return err
	})
}

// sharedKey returns a certificate request and the fingerprint of its key.
func sharedKey() (csr, fingerprint string, err error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", "", err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return "", "", err
	}
	csr = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	fingerprint, err = pki.RequestKey(csr)
	return csr, fingerprint, err
}

// Each calls act for every machine, many at once, and returns the first error.
func (c Crowd) Each(act func(i int, m Member) error) error {
	var group errgroup.Group
	group.SetLimit(crowdWorkers)
	for i, m := range c {
		group.Go(func() error { return act(i, m) })
	}
	return group.Wait()
}

// Apply has every machine that is offered work report a pass with these units, which fails if one of them does.
func (c Crowd) Apply(ctx context.Context, units ...protocol.Unit) error {
	return c.Each(func(_ int, m Member) error {
		assignment, err := m.Poll(ctx, protocol.Poll{})
		if err != nil || assignment.Work == nil {
			return err
		}
		now := time.Now()
		return m.Report(ctx, protocol.Report{Results: []protocol.Result{{
			ID: rand.Text(), WorkID: assignment.Work.WorkID, StartedAt: now, FinishedAt: now,
			Pass: protocol.NewPass(m.Hostname, "", Copies(units...), false),
		}}})
	})
}

// Copies returns units that one machine may report, since the control plane redacts what it is given in place.
func Copies(units ...protocol.Unit) []protocol.Unit {
	copies := slices.Clone(units)
	for i := range copies {
		copies[i].Triggers = slices.Clone(copies[i].Triggers)
	}
	return copies
}
