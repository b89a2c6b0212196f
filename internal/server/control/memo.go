package control

import (
	"context"
	"errors"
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

// hashMemo remembers a machine's values hash for the two releases that matter to it: the one it has, and
// the one that it is due.
type hashMemo struct{ last atomic.Pointer[[2]hashed] }

type hashed struct {
	epoch   int64
	release string
	hash    string
	err     error
}

func (m *hashMemo) get(epoch int64, release string, compute func() (string, error)) (string, error) {
	var known [2]hashed
	assign(&known, m.last.Load())
	for _, entry := range known {
		if entry.epoch == epoch && entry.release == release {
			return entry.hash, entry.err
		}
	}
	hash, err := compute()
	m.last.Store(&[2]hashed{{epoch, release, hash, err}, known[0]})
	return hash, err
}

func (m *hashMemo) forget() { m.last.Store(nil) }
