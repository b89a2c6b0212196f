package control

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"kedge/internal/fleet"
	"kedge/internal/release"
	"kedge/internal/server/state"
)

// repositoryIdle is how long a parsed release stays in memory unused. Bounding their number instead would
// parse again for every machine of a fleet that is spread over more releases than that.
const repositoryIdle = 30 * time.Minute

type parsedRelease struct {
	load func() (*fleet.Repository, error)
	used atomic.Bool
}

func (s *model) repository(r *storedRelease) (*fleet.Repository, error) {
	known, ok := s.repositories.Load(r.UUID)
	if !ok {
		known = s.addRepository(r.UUID, func() (*fleet.Repository, error) { return s.parse(r) })
	}
	parsed := known.(*parsedRelease)
	parsed.used.Store(true)
	return parsed.load()
}

func (s *model) addRepository(releaseUUID string, load func() (*fleet.Repository, error)) any {
	known, _ := s.repositories.LoadOrStore(releaseUUID, &parsedRelease{load: sync.OnceValues(load)})
	return known
}

func (s *model) parse(r *storedRelease) (*fleet.Repository, error) {
	ctx, cancel := context.WithTimeout(context.Background(), state.Timeout)
	defer cancel()
	tarball, err := s.plane.config.Store.Tarball(ctx, s.uuid, r.TarballSHA256)
	if err != nil {
		s.plane.config.Log.Error("cannot read a release", "version", r.Version, "error", err)
		s.invalid.Store(true)
		return nil, errors.New("the server cannot read the release from its database")
	}
	tree, err := release.Open(tarball)
	if err != nil {
		return nil, err
	}
	return fleet.Load(tree)
}

// dropIdleRepositories forgets the parsed releases that have not been used since its last call.
func (s *model) dropIdleRepositories() {
	s.repositories.Range(func(uuid, parsed any) bool {
		if !parsed.(*parsedRelease).used.Swap(false) {
			s.repositories.Delete(uuid)
		}
		return true
	})
}
