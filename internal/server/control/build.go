package control

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"kedge/internal/git"
	"kedge/internal/protocol"
)

const (
	// keptBuilds bounds the finished builds that an account keeps. Their releases stay.
	keptBuilds      = 200
	maxQueuedBuilds = 100
)

// build is a stored build. An account's builds run one at a time, by Serial.
type build struct {
	protocol.Build
	Serial int64 `json:"serial"`
	// Tracked means that tag tracking asked for it.
	Tracked bool `json:"tracked,omitempty"`
	// Lease is held by whoever is running it, and Attempts counts those who have.
	Lease    lease `json:"lease,omitzero"`
	Attempts int   `json:"attempts,omitempty"`
}

func (b *build) view() protocol.Build { return b.Build }

func latestBuildFirst(a, b *build) int { return cmp.Compare(b.Serial, a.Serial) }

// Build queues a build of a release from the account's repository.
func (s *Session) Build(ctx context.Context, request protocol.BuildRequest) (protocol.Build, error) {
	return writing(ctx, s, func(c *txn) (protocol.Build, error) {
		if err := c.checkBuild(request); err != nil {
			return protocol.Build{}, err
		}
		b, err := c.queueBuild(request, false)
		return b.Build, err
	})
}

func (s *model) checkBuild(request protocol.BuildRequest) error {
	if err := cmp.Or(inField("git_ref", git.CheckRef(request.GitRef)), checkLength("notes", request.Notes, maxNoteBytes)); err != nil {
		return err
	}
	if !slices.Contains([]protocol.Engine{"", protocol.EngineNative, protocol.EngineSalt, protocol.EngineAnsible}, request.Engine) {
		return invalid("engine: %.80q is not native, saltstack or ansible", request.Engine)
	}
	if _, err := s.findRelease(request.FixesVersion); request.FixesVersion != "" && err != nil {
		return inField("fixes_version", err)
	}
	if s.settings.Get().RepoURL == "" {
		return invalid(noRepository)
	}
	if len(s.unfinishedBuilds()) >= maxQueuedBuilds {
		return conflict("%d builds are already waiting, which is the limit", maxQueuedBuilds)
	}
	return nil
}

// unfinishedBuilds returns the queue, the next build first.
func (s *model) unfinishedBuilds() []*build {
	var queue []*build
	for _, b := range s.builds.Rows {
		if !b.Status.Finished() {
			queue = append(queue, b)
		}
	}
	slices.SortFunc(queue, func(a, b *build) int { return latestBuildFirst(b, a) })
	return queue
}

func (c *txn) queueBuild(request protocol.BuildRequest, tracked bool) (*build, error) {
	b := &build{Serial: 1, Tracked: tracked, Build: protocol.Build{
		UUID: uuid.NewString(), BuildRequest: request, Status: protocol.BuildQueued, Warnings: []string{},
		RequestedBy: c.actor, CreatedAt: c.now,
	}}
	for age, earlier := range slices.SortedFunc(maps.Values(c.builds.Rows), latestBuildFirst) {
		b.Serial = max(b.Serial, earlier.Serial+1)
		if age >= keptBuilds && earlier.Status.Finished() {
			c.builds.Remove(c, earlier)
		}
	}
	c.builds.Put(c, b)
	c.background = true
	return b, c.log("build.queued", b.UUID, "A build of %s was queued.", request.GitRef)
}

// BuildQuery selects builds. Search looks in refs, versions and errors.
type BuildQuery struct {
	Query
	Status protocol.BuildStatus
}

// Builds lists builds, newest first.
func (s *Session) Builds(ctx context.Context, query BuildQuery) (List[protocol.Build], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Build], error) {
		keep := func(b *build) bool {
			return unsetOr(query.Status, b.Status) && query.matches(b.GitRef, b.Version, b.Error)
		}
		return list(s.builds, query.Query, keep, latestBuildFirst, (*build).view), nil
	})
}

// BuildStatus returns one build.
func (s *Session) BuildStatus(ctx context.Context, id string) (protocol.Build, error) {
	return reading(ctx, s, func(s *model) (protocol.Build, error) { return get(s.builds, id, (*build).view) })
}
