// Package control holds the use cases of the control plane. The API, the dashboard and the server's own
// commands are all callers of it.
//
// The database is the truth. Each account's current state is also cached in memory, where the rollout rules
// read it; every request first catches that cache up with what other replicas have written.
package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"kedge/internal/server/limit"
	"kedge/internal/server/pki"
	"kedge/internal/server/registry"
	"kedge/internal/server/state"
	"kedge/internal/server/store"
	"kedge/internal/server/webhook"
)

// Requests a second. A command that follows a rollout makes 10.
const (
	tokenRate    = 200
	strangerRate = 50
)

// Config is what a Plane stands on.
type Config struct {
	Store *store.Store
	Keys  *pki.Keys
	// Registry is an outside registry. Nil means the embedded one.
	Registry registry.Registry
	// MirrorDir caches each account's git repository.
	MirrorDir string
	// URL is the address that agents use.
	URL string
	// TagPoll is how often a tracked repository is asked for its tags.
	TagPoll              time.Duration
	AllowPrivateWebhooks bool
	Now                  func() time.Time
	Log                  *slog.Logger
}

// Plane is one replica of the control plane.
type Plane struct {
	config   Config
	embedded *registry.Embedded
	registry registry.Registry
	webhooks *webhook.Sender
	// nudge asks for a round of background work before the next tick.
	nudge chan struct{}
	// holders maps the state.Key of each token in a cached state to its account's UUID.
	holders            sync.Map
	callers, strangers *limit.Rate

	mu       sync.Mutex
	accounts map[string]*account
	// upSince is when the database last came within reach. Nothing before it counts as a machine's silence.
	upSince time.Time
}

// New returns a Plane. Its use cases work at once; what happens by itself needs Run.
func New(config Config) *Plane {
	p := &Plane{
		config:    config,
		registry:  config.Registry,
		webhooks:  webhook.NewSender(config.AllowPrivateWebhooks),
		nudge:     make(chan struct{}, 1),
		accounts:  map[string]*account{},
		upSince:   config.Now(),
		callers:   limit.NewRate(tokenRate, "for one token"),
		strangers: limit.NewRate(strangerRate, "for an address that shows no valid token"),
	}
	if p.registry == nil {
		p.embedded = registry.NewEmbedded(tarballs{p}, config.Keys, config.Now, config.Log)
		p.registry = p.embedded
	}
	return p
}

// EmbeddedRegistry is nil when releases go through an outside registry.
func (p *Plane) EmbeddedRegistry() *registry.Embedded { return p.embedded }

// Load reads every account, so that a database which cannot be served is found out before any request.
func (p *Plane) Load(ctx context.Context) error {
	rows, err := p.config.Store.Accounts(ctx)
	if err != nil {
		return fmt.Errorf("cannot list the accounts: %w", err)
	}
	for _, row := range rows {
		if err := p.account(row.UUID).Reach(row.Version); err != nil {
			return fmt.Errorf("cannot load account %s: %w", row.Name, err)
		}
	}
	return nil
}

// Now is the time by which the control plane goes.
func (p *Plane) Now() time.Time { return p.now() }

// Ping reports whether the database answers.
func (p *Plane) Ping(ctx context.Context) error { return p.config.Store.Ping(ctx) }

// account returns the handle of an account. The UUID must come from the database or a verified credential.
func (p *Plane) account(uuid string) *account {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.accounts[uuid] == nil {
		p.accounts[uuid] = newAccount(p, uuid)
	}
	return p.accounts[uuid]
}

// accountHolding finds the account of a token, by its hash. The caller must still look for it in the state.
// Only tokens that this replica has not seen count against their address, so one caller's mistakes never
// shut out its neighbours behind a NAT.
func (p *Plane) accountHolding(ctx context.Context, kind, hash string, refusal error) (*account, error) {
	if uuid, seen := p.holders.Load(state.Key{Kind: kind, ID: hash}); seen {
		limit.Vouch(ctx)
		return p.account(uuid.(string)), nil
	}
	if err := p.strangers.Take(limit.Origin(ctx), p.now()); err != nil {
		return nil, err
	}
	uuid, err := p.config.Store.Owner(ctx, kind, hash)
	if errors.Is(err, store.ErrNotFound) {
		return nil, refusal
	}
	if err != nil {
		return nil, err
	}
	return p.account(uuid), nil
}

// now has no monotonic reading and no zone, so that a time equals itself after a trip through the database.
func (p *Plane) now() time.Time { return p.config.Now().UTC().Truncate(time.Microsecond) }
