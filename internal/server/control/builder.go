package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"kedge/internal/fleet"
	"kedge/internal/git"
	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

const (
	// A builder renews its lease while it works, so another replica takes over soon after it dies.
	buildLease   = 15 * time.Second
	buildRenewal = 4 * time.Second
	// maxBuildAttempts stops a build that takes its server down from doing so for ever.
	maxBuildAttempts = 5
	maxBuildError    = 16 << 10
)

// lease gives one replica a piece of work until a time.
type lease struct {
	Holder string    `json:"holder,omitempty"`
	Until  time.Time `json:"until"`
}

var errLeaseLost = conflict("another replica has taken the build over")

// claimableBuild returns the next build, unless somebody is running it.
func (s *model) claimableBuild(now time.Time) *build {
	if queue := s.unfinishedBuilds(); len(queue) > 0 && !now.Before(queue[0].Lease.Until) {
		return queue[0]
	}
	return nil
}

// source is where an account's releases come from.
type source struct {
	mirror         *git.Mirror
	allowedSigners string
}

func (s *model) source() (source, error) {
	remote, err := s.remote()
	mirror := git.NewMirror(filepath.Join(s.plane.config.MirrorDir, s.uuid), remote)
	return source{mirror: mirror, allowedSigners: s.settings.Get().AllowedSigners}, err
}

// AwaitBuild returns a build once it has finished. It runs the account's queue itself whenever no server
// does, so it works with none.
func (s *Session) AwaitBuild(ctx context.Context, id string) (protocol.Build, error) {
	for {
		if err := s.account.runBuilds(ctx); err != nil {
			return protocol.Build{}, err
		}
		if b, err := s.BuildStatus(ctx, id); err != nil || b.Status.Finished() {
			return b, err
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
			return protocol.Build{}, ctx.Err()
		}
	}
}

// runBuilds works through the queue, until it is empty or another replica has its head.
func (a *account) runBuilds(ctx context.Context) error {
	for {
		var claimed *build
		var from source
		err := a.write(ctx, systemActor, func(c *txn) (err error) {
			if claimed = c.claimableBuild(c.now); claimed == nil {
				return nil
			}
			claimed = c.builds.Edit(c, claimed, func(b *build) {
				b.Status, b.Lease = protocol.BuildRunning, lease{Holder: uuid.NewString(), Until: c.now.Add(buildLease)}
				b.Attempts++
			})
			from, err = c.source()
			return err
		})
		if err != nil || claimed == nil {
			return err
		}
		if err := a.runBuild(ctx, claimed, from); err != nil && !errors.Is(err, errLeaseLost) {
			return err
		}
	}
}

func (a *account) runBuild(ctx context.Context, claimed *build, from source) error {
	// holding writes only while the lease is still this builder's.
	holding := func(apply func(*txn, *build) error) error {
		return a.write(ctx, claimed.RequestedBy, func(c *txn) error {
			b := c.builds.Rows[claimed.UUID]
			if b == nil || b.Lease.Holder != claimed.Lease.Holder {
				return errLeaseLost
			}
			return apply(c, b)
		})
	}
	building, stop := context.WithCancel(ctx)
	defer stop()
	var built *release.Built
	outcome := make(chan error, 1)
	go func() {
		var err error
		built, err = a.build(building, claimed, from)
		outcome <- err
	}()
	for {
		select {
		case failure := <-outcome:
			if _, passing := errors.AsType[unreachable](failure); passing && claimed.Tracked && claimed.Attempts < maxBuildAttempts {
				// Nobody would ask for it again, and later tags would overtake it. It is retried when its lease ends.
				a.plane.config.Log.Warn("cannot build a tracked tag yet", "tag", claimed.GitRef, "error", failure)
				return nil
			}
			return holding(func(c *txn, b *build) error { return c.finishBuild(b, built, failure) })
		case <-time.After(buildRenewal):
			err := holding(func(c *txn, b *build) error {
				c.builds.Edit(c, b, func(b *build) { b.Lease.Until = c.now.Add(buildLease) })
				return nil
			})
			if err != nil {
				stop()
				return errors.Join(err, <-outcome)
			}
		}
	}
}

// unreachable is a failure of the repository or the registry, and not of what is being built.
type unreachable struct{ error }

func (a *account) build(ctx context.Context, b *build, from source) (*release.Built, error) {
	if b.Attempts > maxBuildAttempts {
		return nil, fmt.Errorf("the server stopped during each of %d attempts", maxBuildAttempts)
	}
	if err := from.mirror.Fetch(ctx); err != nil {
		return nil, unreachable{err}
	}
	ref := b.GitRef
	if b.Tracked {
		ref = git.TagRef(ref)
	}
	built, err := release.Build(ctx, from.mirror, release.Request{Ref: ref, Engine: b.Engine, AllowedSigners: from.allowedSigners})
	if err != nil {
		return nil, err
	}
	if err := a.plane.registry.Publish(ctx, a.uuid, built.Tarball); err != nil {
		return nil, unreachable{err}
	}
	return built, nil
}

func (c *txn) finishBuild(b *build, built *release.Built, failure error) error {
	var r *storedRelease
	if failure == nil {
		r, failure = c.releaseOf(b, built)
	}
	finished := *b
	finished.Lease, finished.FinishedAt = lease{}, c.now
	defer c.builds.Put(c, &finished)
	if failure != nil {
		finished.Status, finished.Error = protocol.BuildFailed, phrase.Clip(failure.Error(), maxBuildError)
		firstLine, _, _ := strings.Cut(finished.Error, "\n")
		return c.log("build.failed", b.UUID, "The build of %s failed: %s", b.GitRef, firstLine)
	}
	finished.Status, finished.ReleaseUUID, finished.Version = protocol.BuildSucceeded, r.UUID, r.Version
	if n := len(built.Omitted); n > 0 {
		finished.Warnings = []string{phrase.Clip("export-ignore left out: "+strings.Join(built.Omitted, ", "), maxNoteBytes)}
	}
	if c.releases.Rows[r.UUID] == nil {
		if err := c.tx.AddTarball(r.TarballSHA256, built.Tarball); err != nil {
			return err
		}
		// Automation may roll it out before this transaction lets anybody read the tarball.
		c.addRepository(r.UUID, func() (*fleet.Repository, error) { return fleet.Load(built.Tree) })
	}
	c.putRelease(r)
	return c.log("build.succeeded", b.UUID, "The release %s was built from %s.", r.Version, b.GitRef)
}

// releaseOf returns the release of a built commit as it should now be: a new one, or the one it already has.
func (c *txn) releaseOf(b *build, built *release.Built) (*storedRelease, error) {
	if named := c.releaseWhere(func(r *storedRelease) bool { return r.isCalled(built.Version) }); named != nil && named.GitSHA != built.GitSHA {
		return nil, fmt.Errorf("the version %s is already the commit %.12s, and cannot move to %.12s: tag a new version",
			named.Version, named.GitSHA, built.GitSHA)
	}
	r := storedRelease{Release: protocol.Release{
		UUID: uuid.NewString(), Version: built.Version, Engine: built.Engine, TarballSHA256: built.SHA256, TarballSize: built.Size,
		Source: "git", GitRef: b.GitRef, GitSHA: built.GitSHA, CommittedAt: built.CommittedAt, CreatedAt: c.now,
	}}
	assign(&r, c.releaseWhere(func(r *storedRelease) bool { return r.GitSHA == built.GitSHA }))
	if b.Engine != "" && b.Engine != r.Engine {
		return nil, fmt.Errorf("this commit is already the release %s, for the engine %s", r.Version, r.Engine)
	}
	if !r.isCalled(built.Version) && release.IsVersion(built.Version) {
		alias := built.Version
		if !release.IsVersion(r.Version) {
			alias, r.Version, r.GitRef = r.Version, built.Version, b.GitRef
		}
		r.Aliases = append(slices.Clone(r.Aliases), alias)
	}
	if b.FixesVersion != "" {
		fixed, err := c.findRelease(b.FixesVersion)
		if err != nil {
			return nil, err
		}
		if fixed.UUID == r.UUID {
			return nil, fmt.Errorf("%s is the same commit as %s, so it cannot fix it", b.GitRef, fixed.Version)
		}
		r.Fixes, r.FixesVersion = fixed.UUID, fixed.Version
	}
	r.IsLatest, r.IsCanary, r.Tracked = r.IsLatest || b.MarkLatest, r.IsCanary || b.MarkCanary, r.Tracked || b.Tracked
	r.Notes = cmp.Or(b.Notes, r.Notes)
	return &r, r.checkMarks()
}

// publishAll makes sure that an outside registry has every release: it may be new, or restored empty, or
// the release may have been built by a command that did not know of it.
func (a *account) publishAll(ctx context.Context, releases []*storedRelease) error {
	slices.SortFunc(releases, newestBuildFirst)
	for _, r := range releases {
		tarball, err := a.plane.config.Store.Tarball(ctx, a.uuid, r.TarballSHA256)
		if err != nil {
			return err
		}
		if err := a.plane.registry.Publish(ctx, a.uuid, tarball); err != nil {
			return err
		}
		a.jobs.published.Store(r.UUID, true)
		a.presence.wakeAll()
	}
	return nil
}
