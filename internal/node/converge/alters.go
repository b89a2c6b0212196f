package converge

import (
	"reflect"
	"slices"

	"kedge/internal/manifest"
)

// Alters returns those of refs that are declared otherwise than in an earlier program, or no longer, and
// those that such a resource triggers, directly or through others.
func (p *Program) Alters(earlier *Program, refs []string) []string {
	altered := map[int]bool{}
	var alter func(i int)
	alter = func(i int) {
		if !altered[i] {
			altered[i] = true
			for _, trigger := range p.nodes[i].triggers {
				alter(trigger.target)
			}
		}
	}
	for i := range p.nodes {
		r := p.nodes[i].Resource
		if before, known := earlier.counterpart(r); !known || !sameDesire(earlier.nodes[before].Resource, r) {
			alter(i)
		}
	}
	dropped := map[int]bool{}
	for before := range earlier.nodes {
		n := &earlier.nodes[before]
		if _, stays := p.counterpart(n.Resource); stays {
			continue
		}
		dropped[before] = true
		for _, trigger := range n.triggers {
			if i, stays := p.counterpart(earlier.nodes[trigger.target].Resource); stays {
				alter(i)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref string) bool {
		i, found := p.find(ref)
		if before, known := earlier.find(ref); known && !found {
			if dropped[before] {
				return false
			}
			i, found = p.counterpart(earlier.nodes[before].Resource)
		}
		return !found || !altered[i]
	})
}

// counterpart finds the node that has one of the references of another program's resource.
func (p *Program) counterpart(r *manifest.Resource) (int, bool) {
	for _, ref := range r.Refs() {
		if i, found := p.index[ref]; found {
			return i, true
		}
	}
	return 0, false
}

// sameDesire also sees a secret that is not a file's content, which no fingerprint covers.
func sameDesire(a, b *manifest.Resource) bool {
	if fingerprint(a) != fingerprint(b) {
		return false
	}
	return !b.Sensitive || b.Desired.Footprint().Content != nil || reflect.DeepEqual(a.Desired, b.Desired)
}
