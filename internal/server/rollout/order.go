package rollout

import (
	"slices"
	"strings"

	"kedge/internal/protocol"
)

// CheckOrder refuses a ring that comes after one that does not exist or, by any way round, after itself.
func (f *Fleet) CheckOrder(ring protocol.Ring) error {
	cleared := map[string]bool{}
	var walk func(path, after []string) error
	walk = func(path, after []string) error {
		for _, slug := range after {
			path := append(slices.Clip(path), slug)
			switch {
			case slug == ring.Slug:
				return refuse(ErrInvalid, "after: that makes a cycle: %s", strings.Join(path, " after "))
			case f.rings[slug] == nil:
				return refuse(ErrInvalid, "after: there is no ring %.80q", slug)
			case cleared[slug]:
				continue
			}
			if err := walk(path, f.rings[slug].After); err != nil {
				return err
			}
			cleared[slug] = true
		}
		return nil
	}
	return walk([]string{ring.Slug}, ring.After)
}

// ringsBefore lists the rings that a ring comes after, directly or through others, by slug.
func (f *Fleet) ringsBefore(ring *protocol.Ring) []string {
	before := slices.Clone(ring.After)
	for i := 0; i < len(before); i++ {
		if earlier := f.rings[before[i]]; earlier != nil {
			for _, slug := range earlier.After {
				if !slices.Contains(before, slug) {
					before = append(before, slug)
				}
			}
		}
	}
	slices.Sort(before)
	return before
}
