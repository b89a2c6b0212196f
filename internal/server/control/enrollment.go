package control

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"regexp"
	"time"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/pki"
)

const (
	defaultEnrollmentTTL = 3600
	maxEnrollmentTTL     = 10 * 365 * 24 * 3600
)

// enrollment is a stored enrolment token. It is kept under its hash, and never holds the token itself.
type enrollment struct {
	protocol.EnrollmentToken
	Hash string `json:"hash"`
}

func (e *enrollment) view() protocol.EnrollmentToken { return e.EnrollmentToken }

// EnrollmentTokens lists the enrolment tokens, newest first.
func (s *Session) EnrollmentTokens(ctx context.Context, query Query) (List[protocol.EnrollmentToken], error) {
	return reading(ctx, s, func(s *model) (List[protocol.EnrollmentToken], error) {
		return list(s.enrollments, query,
			func(e *enrollment) bool { return query.matches(e.Hostname, e.EnvironmentSlug, e.RingSlug) },
			func(a, b *enrollment) int {
				return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(a.UUID, b.UUID))
			},
			(*enrollment).view), nil
	})
}

// EnrollmentToken returns one enrolment token, without the token itself.
func (s *Session) EnrollmentToken(ctx context.Context, id string) (protocol.EnrollmentToken, error) {
	return reading(ctx, s, func(s *model) (protocol.EnrollmentToken, error) { return get(s.enrollments, id, (*enrollment).view) })
}

// CreateEnrollmentToken makes an enrolment token, and returns it for the only time.
func (s *Session) CreateEnrollmentToken(ctx context.Context, request protocol.EnrollmentRequest) (protocol.EnrollmentToken, error) {
	return writing(ctx, s, func(c *txn) (protocol.EnrollmentToken, error) {
		view := protocol.EnrollmentToken{
			UUID: uuid.NewString(), EnvironmentSlug: request.EnvironmentSlug, RingSlug: request.RingSlug,
			RoleNames: sortedSet(request.RoleNames), Labels: map[string]string{}, Hostname: request.Hostname,
			Ephemeral: request.Ephemeral, MaxUses: 1, TTLSeconds: defaultEnrollmentTTL, CreatedAt: c.now,
		}
		maps.Copy(view.Labels, request.Labels)
		assign(&view.MaxUses, request.MaxUses)
		assign(&view.TTLSeconds, request.TTLSeconds)
		if err := c.checkEnrollment(view); err != nil {
			return view, err
		}
		view.ExpiresAt = c.now.Add(time.Duration(view.TTLSeconds) * time.Second)
		text := protocol.NewEnrollmentToken(pki.NewSecret(), c.plane.config.Keys.CAFingerprint())
		c.enrollments.Put(c, &enrollment{EnrollmentToken: view, Hash: pki.HashToken(text)})
		err := c.logEdit(kindEnrollmentToken, "created", view.UUID, view.UUID, nil, view)
		view.Token, view.ServerURL = text, c.plane.config.URL
		return view, err
	})
}

func (s *model) checkEnrollment(e protocol.EnrollmentToken) error {
	if e.MaxUses < 0 {
		return invalid("max_uses: it cannot be negative; 0 means no limit")
	}
	if e.TTLSeconds < 1 || e.TTLSeconds > maxEnrollmentTTL {
		return invalid("ttl_seconds: it must be from 1 to %d, which is ten years", maxEnrollmentTTL)
	}
	if e.Hostname != "" {
		if err := checkHostname(e.Hostname); err != nil {
			return err
		}
	}
	return cmp.Or(checkLabels(e.Labels), s.checkPlacement(e.EnvironmentSlug, e.RingSlug, e.RoleNames))
}

var hostnameForm = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,252}$`)

func checkHostname(hostname string) error {
	// A hostname shaped like a UUID could pass for another machine wherever either is accepted.
	if !hostnameForm.MatchString(hostname) || len(hostname) == len(uuid.Nil.String()) && uuid.Validate(hostname) == nil {
		return invalid("hostname: %.80q must be 1 to 253 letters, digits, dots, dashes or underscores, and not a UUID", hostname)
	}
	return nil
}

// DeleteEnrollmentToken revokes an enrolment token. Machines that have used it stay.
func (s *Session) DeleteEnrollmentToken(ctx context.Context, id string) error {
	return s.write(ctx, func(c *txn) error {
		e, err := c.enrollments.Find(id)
		if err != nil {
			return err
		}
		c.enrollments.Remove(c, e)
		return c.logEdit(kindEnrollmentToken, "deleted", e.UUID, e.UUID, e.view(), nil)
	})
}

// Enroll trades an enrolment token for a machine's identity.
func (p *Plane) Enroll(ctx context.Context, request protocol.EnrollRequest) (identity protocol.Identity, err error) {
	unknown := refuse(http.StatusUnauthorized, "the enrolment token is unknown or has been revoked")
	hash := pki.HashToken(request.Token)
	a, err := p.accountHolding(ctx, kindEnrollmentToken, hash, unknown)
	if err = cmp.Or(err, checkHostname(request.Hostname)); err != nil {
		return identity, err
	}
	key, err := pki.RequestKey(request.CSR)
	if err != nil {
		return identity, inField("csr", err)
	}
	var id string
	err = a.write(ctx, "machine "+request.Hostname, func(c *txn) (err error) {
		e := c.enrollments.Rows[hash]
		if e == nil {
			return unknown
		}
		id, err = c.enroll(e, request.Hostname, key)
		return err
	})
	if err != nil {
		return identity, err
	}
	return p.identity(pki.Machine{Account: a.uuid, UUID: id}, request.Hostname, request.CSR)
}

func (p *Plane) identity(m pki.Machine, hostname, csr string) (protocol.Identity, error) {
	certificate, err := p.config.Keys.IssueMachine(csr, m)
	return protocol.Identity{MachineUUID: m.UUID, Hostname: hostname, Certificate: certificate, CA: p.config.Keys.CAPEM()}, err
}

func (c *txn) enroll(e *enrollment, hostname, key string) (id string, err error) {
	existing := c.machines.Names[hostname]
	if existing != nil && existing.Keys[0] == key {
		return existing.UUID, nil // the answer to its first try was lost
	}
	if err := c.admits(e, hostname, existing); err != nil {
		return "", err
	}
	m := &machine{CreatedAt: c.now, Keys: []string{key}}
	m.UUID, m.Hostname, m.Ephemeral, m.ConfigValues = uuid.NewString(), hostname, e.Ephemeral, protocol.Values{}
	text := "The machine %s was enrolled."
	if existing != nil && existing.Retired {
		if err := c.deleteMachine(existing); err != nil {
			return "", err
		}
	} else if existing != nil {
		m.inherit(existing)
		text = "The machine %s was taken over by a new enrolment."
	}
	m.Environment, m.Ring = cmp.Or(e.EnvironmentSlug, m.Environment), cmp.Or(e.RingSlug, m.Ring)
	if len(m.RoleNames) == 0 || len(e.RoleNames) > 0 {
		m.RoleNames = e.RoleNames
	}
	if len(m.Labels) == 0 || len(e.Labels) > 0 {
		m.Labels = e.Labels
	}
	c.machines.Put(c, m)
	if existing != nil && existing.UUID == m.UUID {
		c.rules.Replace(&existing.Machine, &m.Machine, c.now)
	} else {
		c.rules.Join(&m.Machine, c.now)
	}
	c.enrollments.Edit(c, e, func(e *enrollment) { e.Uses++ })
	return m.UUID, c.log("machine.enrolled", m.UUID, text, hostname)
}

func (c *txn) admits(e *enrollment, hostname string, existing *machine) error {
	switch {
	case !c.now.Before(e.ExpiresAt):
		return refuse(http.StatusUnauthorized, "the enrolment token expired at %s", e.ExpiresAt.Format(time.RFC3339))
	case e.MaxUses > 0 && e.Uses >= e.MaxUses:
		return refuse(http.StatusUnauthorized, "the enrolment token is used up: its max_uses is %d", e.MaxUses)
	case e.Hostname != "" && e.Hostname != hostname:
		return refuse(http.StatusForbidden, "the enrolment token is for the hostname %s, not %s", e.Hostname, hostname)
	case existing != nil && !existing.Retired && e.Hostname == "":
		return conflict("the hostname %s is already enrolled; taking it over needs a token made for that hostname", hostname)
	}
	if err := c.checkPlacement(e.EnvironmentSlug, e.RingSlug, e.RoleNames); err != nil {
		return conflict("the enrolment token is out of date: %v", err)
	}
	return nil
}

// inherit keeps what operators have said about a rebuilt machine, and its history. What it had applied is gone.
func (m *machine) inherit(old *machine) {
	m.UUID, m.CreatedAt, m.MachineProfile = old.UUID, old.CreatedAt, old.MachineProfile
	m.Environment, m.Ring, m.Pause = old.Environment, old.Ring, old.Pause
	m.Results, m.DriftRecords = old.Results, old.DriftRecords
}
