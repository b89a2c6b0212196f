package control

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/release"
	"kedge/internal/server/render"
)

// storedRelease is a release. Releases are never deleted.
type storedRelease struct {
	protocol.Release

	renderable render.Release
}

func (r *storedRelease) view() protocol.Release { return r.Release }

// isCalled takes v1.2.3 and 1.2.3 for one version, since nothing could order them.
func (r *storedRelease) isCalled(name string) bool {
	same := func(own string) bool {
		return own == name || release.IsVersion(name) && release.CompareVersions(own, name) == 0
	}
	return same(r.Version) || slices.ContainsFunc(r.Aliases, same)
}

func newestCommitFirst(a, b *storedRelease) int {
	return cmp.Or(b.CommittedAt.Compare(a.CommittedAt), newestBuildFirst(a, b))
}

func newestBuildFirst(a, b *storedRelease) int {
	return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), strings.Compare(a.UUID, b.UUID))
}

func (s *model) releaseWhere(matches func(*storedRelease) bool) *storedRelease {
	for _, r := range s.releases.Rows {
		if matches(r) {
			return r
		}
	}
	return nil
}

func (s *model) findRelease(key string) (*storedRelease, error) {
	if r := s.releaseWhere(func(r *storedRelease) bool { return r.GitSHA == key || r.isCalled(key) }); r != nil {
		return r, nil
	}
	return s.releases.Find(key)
}

// version is empty for no release.
func (s *model) version(uuid string) string {
	if r := s.releases.Rows[uuid]; r != nil {
		return r.Version
	}
	return ""
}

// ReleaseQuery selects releases. Search looks in versions, refs, commits and notes.
type ReleaseQuery struct {
	Query
	Version, GitRef, GitSHA string
	Yanked                  *bool
}

// Releases lists releases, the last one built first.
func (s *Session) Releases(ctx context.Context, query ReleaseQuery) (List[protocol.Release], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Release], error) {
		keep := func(r *storedRelease) bool {
			return (query.Version == "" || r.isCalled(query.Version)) && (unsetOr(query.GitRef, r.GitRef) || slices.Contains(r.Aliases, query.GitRef)) &&

				strings.HasPrefix(r.GitSHA, query.GitSHA) && (query.Yanked == nil || *query.Yanked == r.Yanked) &&
				query.matches(append(r.Names(), r.GitRef, r.GitSHA, r.Notes)...)
		}
		return list(s.releases, query.Query, keep, newestBuildFirst, (*storedRelease).view), nil
	})
}

// Release returns one release.
func (s *Session) Release(ctx context.Context, key string) (protocol.Release, error) {
	return reading(ctx, s, func(s *model) (protocol.Release, error) {
		r, err := s.findRelease(key)
		if err != nil {
			return protocol.Release{}, err
		}
		return r.Release, nil
	})
}

// editRelease runs edit on a copy of a release, and puts that unless edit refuses.
func (s *Session) editRelease(ctx context.Context, key string, edit func(*txn, *storedRelease) error) (protocol.Release, error) {
	return writing(ctx, s, func(c *txn) (protocol.Release, error) {
		old, err := c.findRelease(key)
		if err != nil {
			return protocol.Release{}, err
		}
		r := *old
		if err := edit(c, &r); err != nil {
			return protocol.Release{}, err
		}
		c.putRelease(&r)
		return r.Release, nil
	})
}

// UpdateRelease changes a release's marks and notes.
func (s *Session) UpdateRelease(ctx context.Context, key string, edit protocol.ReleaseChange) (protocol.Release, error) {
	return s.editRelease(ctx, key, func(c *txn, r *storedRelease) error {
		before := r.Release
		assign(&r.IsLatest, edit.IsLatest)
		assign(&r.IsCanary, edit.IsCanary)
		assign(&r.Notes, edit.Notes)
		if err := cmp.Or(checkLength("notes", r.Notes, maxNoteBytes), r.checkMarks()); err != nil {
			return err
		}
		return c.logEdit(c.releases.Kind, "changed", r.UUID, r.Version, before, r.Release)
	})
}

func (r *storedRelease) checkMarks() error {
	if r.Yanked && (r.IsLatest || r.IsCanary) {
		return invalid("%s is yanked, so it cannot be marked latest or canary", r.Version)
	}
	return nil
}

// Yank withdraws a release for good. Its running rollout halts.
func (s *Session) Yank(ctx context.Context, key, reason string) (protocol.Release, error) {
	return s.editRelease(ctx, key, func(c *txn, r *storedRelease) error {
		if err := checkReason(reason); err != nil || r.Yanked {
			return err
		}
		r.Yanked, r.YankReason, r.IsLatest, r.IsCanary = true, reason, false, false
		return c.log("release.yanked", r.UUID, "The release %s was yanked%s", r.Version, because(reason))
	})
}

// putRelease takes the marks that r has from whichever release had them.
func (c *txn) putRelease(r *storedRelease) {
	for _, other := range c.releases.Rows {
		if other.UUID != r.UUID && (other.IsLatest && r.IsLatest || other.IsCanary && r.IsCanary) {
			c.releases.Edit(c, other, func(other *storedRelease) {
				other.IsLatest, other.IsCanary = other.IsLatest && !r.IsLatest, other.IsCanary && !r.IsCanary
			})
		}
	}
	c.releases.Put(c, r)
}

// tarballs is the account's releases as the embedded registry sees them.
type tarballs struct{ plane *Plane }

func (t tarballs) Pullable(ctx context.Context, account, digest string) (pullable bool, err error) {
	err = t.plane.account(account).Read(ctx, func(s *model) error {
		pullable = s.releaseWhere(func(r *storedRelease) bool { return r.TarballSHA256 == digest && !r.Yanked }) != nil
		return nil
	})
	return pullable, err
}

func (t tarballs) Tarball(ctx context.Context, account, digest string) ([]byte, error) {
	return t.plane.config.Store.Tarball(ctx, account, digest)
}
