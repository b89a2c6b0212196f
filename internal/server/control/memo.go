package control

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kedge/internal/fleet"
	"kedge/internal/release"
	"kedge/internal/values"
)

// valueCache remembers the costly steps of render. Readers of a state fill it side by side.
type valueCache struct {
	// epoch moves on whenever anything changes that all machines' values may depend on.
	epoch   int64
	secrets atomic.Pointer[openSecrets]
	// shared maps a placement and roles to the *composed of machines that have no values of their own.
	shared sync.Map
	// repositories maps a release's UUID to its *parsedRelease.
	repositories sync.Map
	// warmed is what warmHashes last did.
	warmed *warmth
}

func (c *valueCache) forget() {
	c.epoch++
	c.secrets.Store(nil)
	c.shared.Clear()
}

func (s *state) composed(m *machine) *composed {
	if len(m.ConfigValues) > 0 {
		return s.compose(m)
	}
	key := m.Environment + " " + m.Ring + " " + strings.Join(m.RoleNames, " ")
	known, ok := s.values.shared.Load(key)
	if !ok {
		known, _ = s.values.shared.LoadOrStore(key, s.compose(m))
	}
	return known.(*composed)
}

// openSecrets is an account's secrets, decrypted.
type openSecrets struct {
	current map[string]string
	// redactor knows earlier values too.
	redactor *values.Redactor
}

func (s *state) openSecrets() *openSecrets {
	if open := s.values.secrets.Load(); open != nil {
		return open
	}
	open := &openSecrets{current: map[string]string{}}
	var all []string
	for _, row := range s.secrets.rows {
		for age, sealed := range row.Sealed {
			text, err := s.unseal(row.purpose(), sealed)
			if err != nil {
				// The machines that need it become errored, which is what a missing secret means.
				s.plane.config.Log.Error("cannot decrypt a secret", "name", row.Name, "error", err)
				continue
			}
			if all = append(all, text); age == 0 {
				open.current[row.Name] = text
			}
		}
	}
	open.redactor = values.NewRedactor(all...)
	s.values.secrets.Store(open)
	return open
}

// repositoryIdle is how long a parsed release stays in memory unused. Bounding their number instead would
// parse again for every machine of a fleet that is spread over more releases than that.
const repositoryIdle = 30 * time.Minute

type parsedRelease struct {
	load func() (*fleet.Repository, error)
	used atomic.Bool
}

func (s *state) repository(r *storedRelease) (*fleet.Repository, error) {
	known, ok := s.values.repositories.Load(r.UUID)
	if !ok {
		known = s.values.addRepository(r.UUID, func() (*fleet.Repository, error) { return s.parse(r) })
	}
	parsed := known.(*parsedRelease)
	parsed.used.Store(true)
	return parsed.load()
}

func (c *valueCache) addRepository(releaseUUID string, load func() (*fleet.Repository, error)) any {
	known, _ := c.repositories.LoadOrStore(releaseUUID, &parsedRelease{load: sync.OnceValues(load)})
	return known
}

func (s *state) parse(r *storedRelease) (*fleet.Repository, error) {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	tarball, err := s.plane.config.Store.Tarball(ctx, s.uuid, r.TarballSHA256)
	if err != nil {
		s.plane.config.Log.Error("cannot read a release", "version", r.Version, "error", err)
		s.spoiled.Store(true)
		return nil, errors.New("the server cannot read the release from its database")
	}
	tree, err := release.Open(tarball)
	if err != nil {
		return nil, err
	}
	return fleet.Load(tree)
}

// dropIdleRepositories forgets the parsed releases that have not been used since its last call.
func (c *valueCache) dropIdleRepositories() {
	c.repositories.Range(func(uuid, parsed any) bool {
		if !parsed.(*parsedRelease).used.Swap(false) {
			c.repositories.Delete(uuid)
		}
		return true
	})
}

type warmth struct {
	epoch   int64
	rollout string
}

// warmHashes works out, on every core, the hashes that a change of values or a new rollout calls for. The
// rules would otherwise ask for them one by one, and for a large environment just as it is promoted.
func (s *state) warmHashes() {
	now := warmth{s.values.epoch, s.rules.Running()}
	if s.values.warmed != nil && *s.values.warmed == now {
		return
	}
	s.values.warmed = &now
	running, _ := s.rules.Rollout(now.rollout) // it has no release if there is none
	machines := slices.Collect(maps.Values(s.machines.rows))
	var workers sync.WaitGroup
	var failure atomic.Pointer[any]
	for share := range slices.Chunk(machines, max(len(machines)/runtime.GOMAXPROCS(0)+1, minWarmShare)) {
		workers.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failure.Store(&cause)
				}
			}()
			for _, m := range share {
				for _, release := range []string{m.Given.ReleaseUUID, running.ReleaseUUID} {
					if release != "" && m.placed() && !m.Retired {
						_, _ = s.valuesHash(&m.Machine, release) // the memo keeps the error too
					}
				}
			}
		})
	}
	workers.Wait()
	if cause := failure.Load(); cause != nil {
		panic(*cause) // where it fails one commit, and not the process
	}
}

// minWarmShare is the fewest machines that are worth a goroutine.
const minWarmShare = 500

// hashMemo remembers a machine's values hash for the releases that matter to it: the one it has, the one that
// it is due, and one in preview.
type hashMemo struct{ last atomic.Pointer[[3]hashed] }

type hashed struct {
	epoch   int64
	release string
	hash    string
	err     error
}

func (m *hashMemo) get(epoch int64, release string, compute func() (string, error)) (string, error) {
	var known [3]hashed
	assign(&known, m.last.Load())
	for _, entry := range known {
		if entry.epoch == epoch && entry.release == release {
			return entry.hash, entry.err
		}
	}
	hash, err := compute()
	m.last.Store(&[3]hashed{{epoch, release, hash, err}, known[0], known[1]})
	return hash, err
}

func (m *hashMemo) forget() { m.last.Store(nil) }
