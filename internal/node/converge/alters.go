package converge

import (
	"reflect"
	"slices"

	"kedge/internal/manifest"
)

// Alters returns those of refs that are declared otherwise than in an earlier program, or are triggered by one that is.
func (p *Program) Alters(earlier *Program, refs []string) []string {
	altered := map[int]bool{}
	for i := range p.nodes {
		n := &p.nodes[i]
		if before, known := earlier.namesake(n.Resource); known && sameDesire(earlier.nodes[before].Resource, n.Resource) {
			continue
		}
		altered[i] = true
		for _, trigger := range n.triggers {
			altered[trigger.target] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref string) bool {
		i, found := p.find(ref)
		if before, known := earlier.find(ref); known && !found {
			i, found = p.namesake(earlier.nodes[before].Resource)
		}
		return !found || !altered[i]
	})
}

// namesake finds the node that has one of the references of another program's resource.
func (p *Program) namesake(r *manifest.Resource) (int, bool) {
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
