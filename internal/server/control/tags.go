package control

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/google/uuid"

	"kedge/internal/git"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

// trackedTags is how far tag tracking has got.
type trackedTags struct {
	// Seen maps each matching tag to its commit. It is nil until the first look at the repository.
	Seen  map[string]string `json:"seen"`
	Error string            `json:"error,omitempty"`
}

func (c *txn) restartTagTracking() {
	c.tags.Put(c, &trackedTags{})
	c.tagPoll.Put(c, &lease{})
	c.background = true
}

func (s *model) tagPollDue(now time.Time) bool {
	account := s.settings.Get()
	return account.TrackConfigTags && account.RepoURL != "" && !now.Before(s.tagPoll.Get().Until)
}

// pollTags queues a build for each new tag, unless another replica has taken this turn.
func (a *account) pollTags(ctx context.Context) error {
	var account protocol.Account
	var seen map[string]string
	var from source
	turn := lease{Holder: uuid.NewString()}
	err := a.write(ctx, systemActor, func(c *txn) (err error) {
		if !c.tagPollDue(c.now) {
			return nil
		}
		turn.Until = c.now.Add(c.plane.config.TagPoll)
		c.tagPoll.Put(c, &turn)
		account, seen = c.settings.Get().Account, c.tags.Get().Seen
		from, err = c.source()
		return err
	})
	if err != nil || from.mirror == nil {
		return err
	}
	tags, changed, failure := changedTags(ctx, from.mirror, account, seen)
	return a.write(ctx, "tag tracking", func(c *txn) error {
		current, before := c.settings.Get(), c.tags.Get()
		if !current.TrackConfigTags || current.RepoURL != account.RepoURL || current.TagPattern != account.TagPattern {
			return nil
		}
		if !maps.Equal(before.Seen, seen) {
			return nil // a later turn has overtaken this one
		}
		switch {
		case failure != nil && failure.Error() != before.Error:
			c.tags.Put(c, &trackedTags{Seen: before.Seen, Error: failure.Error()})
			return c.log("account.tags_unreadable", c.uuid, "The repository's tags cannot be read: %v", failure)
		case failure == nil && changed:
			return c.queueTags(tags, before.Seen)
		case failure == nil && before.Error != "":
			c.tags.Put(c, &trackedTags{Seen: before.Seen})
		}
		return nil
	})
}

// changedTags returns the matching tags, oldest first. It fetches only if they differ from those seen.
func changedTags(ctx context.Context, mirror *git.Mirror, account protocol.Account, seen map[string]string) (tags []git.Tag, changed bool, err error) {
	ignored := func(name string) bool {
		matched, _ := path.Match(account.TagPattern, name) // checked when it was set
		return !matched && account.TagPattern != "*" || account.TagOrder == protocol.TagOrderVersion && !release.IsVersion(name)
	}
	remote, err := mirror.Remote.ListTags(ctx)
	if err != nil {
		return nil, false, err
	}
	maps.DeleteFunc(remote, func(name, _ string) bool { return ignored(name) })
	if seen != nil && maps.Equal(remote, seen) {
		return nil, false, nil
	}
	if err := mirror.Fetch(ctx); err != nil {
		return nil, false, err
	}
	tags, err = mirror.Tags(ctx)
	tags = slices.DeleteFunc(tags, func(tag git.Tag) bool { return ignored(tag.Name) })
	if account.TagOrder == protocol.TagOrderVersion {
		slices.SortStableFunc(tags, func(a, b git.Tag) int { return release.CompareVersions(a.Name, b.Name) })
	}
	return tags, true, err
}

func (c *txn) queueTags(tags []git.Tag, seen map[string]string) error {
	now := &trackedTags{Seen: map[string]string{}}
	room := maxQueuedBuilds/2 - len(c.unfinishedBuilds()) // the other half is left for people
	for i, tag := range tags {
		// Tracking starts at the newest tag, and not with a replay of the repository's history.
		if seen == nil && i < len(tags)-1 || seen[tag.Name] == tag.Commit {
			now.Seen[tag.Name] = tag.Commit
			continue
		}
		if room--; room < 0 {
			continue // a later poll finds it new
		}
		now.Seen[tag.Name] = tag.Commit
		if _, err := c.queueBuild(protocol.BuildRequest{GitRef: tag.Name}, true); err != nil {
			return err
		}
	}
	c.tags.Put(c, now)
	return nil
}
