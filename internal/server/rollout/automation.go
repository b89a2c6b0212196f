package rollout

import (
	"cmp"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/release"
)

// automate starts the release that the policy asks for, if the account is idle.
func (f *Fleet) automate(now time.Time) {
	if !f.policy.AutoDeploy && !f.policy.TrackTags || len(f.order) == 0 || f.latest != nil && f.latest.unfinished() {
		return
	}
	if next, canary := f.nextRelease(); next != nil {
		f.begin(Rollout{ReleaseUUID: next.UUID, Automatic: true, Canary: canary}, now)
	}
}

// nextRelease is the pinned release if there is one. Otherwise it is the oldest tracked tag, then the latest
// release, then the canary: any other order would leave the earlier ones too old to start.
func (f *Fleet) nextRelease() (next *protocol.Release, canary bool) {
	var candidates []*protocol.Release
	for _, candidate := range f.releases {
		if f.startable(candidate) {
			candidates = append(candidates, candidate)
		}
	}
	if len(candidates) == 0 {
		return nil, false
	}
	// Versions and commit times need not agree on one order, so the order of the map must not matter.
	slices.SortFunc(candidates, func(a, b *protocol.Release) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.UUID, b.UUID))
	})
	next = slices.MinFunc(candidates, func(a, b *protocol.Release) int {
		return cmp.Or(cmp.Compare(f.claim(a), f.claim(b)), f.compareAge(a, b))
	})
	return next, f.claim(next) == claimCanary
}

// claim is the ground on which the policy asks for a release, the strongest first.
type claim int

const (
	claimPinned claim = iota
	claimTracked
	claimLatest
	claimCanary
	claimNone
)

func (f *Fleet) claim(candidate *protocol.Release) claim {
	switch policy := f.policy; {
	case policy.PinnedRelease == candidate.UUID:
		return claimPinned
	case policy.PinnedRelease != "":
		return claimNone
	case policy.TrackTags && candidate.Tracked:
		return claimTracked
	case policy.AutoDeploy && candidate.IsLatest:
		return claimLatest
	case policy.AutoDeploy && candidate.IsCanary:
		return claimCanary
	default:
		return claimNone
	}
}

// startable keeps automation from repeating itself or going back.
func (f *Fleet) startable(candidate *protocol.Release) bool {
	claim := f.claim(candidate)
	if claim == claimNone || candidate.Yanked {
		return false
	}
	if r := f.byRelease[candidate.UUID]; r != nil && (!r.Canary || r.Status != protocol.RolloutCompleted || claim == claimCanary) {
		return false
	}
	if f.latest == nil {
		return true
	}
	last := f.releases[f.latest.ReleaseUUID]
	return last == nil || f.compareAge(candidate, last) >= 0
}

// compareAge goes by their highest versions when both releases have one and the policy allows, and else by commit time.
func (f *Fleet) compareAge(a, b *protocol.Release) int {
	byVersion, byTime := 0, a.CommittedAt.Compare(b.CommittedAt)
	if release.IsVersion(a.Version) && release.IsVersion(b.Version) {
		byVersion = release.CompareVersions(slices.MaxFunc(a.Names(), release.CompareVersions), slices.MaxFunc(b.Names(), release.CompareVersions))
	}
	if f.policy.TagsByDate {
		return cmp.Or(byTime, byVersion)
	}
	return cmp.Or(byVersion, byTime)
}
