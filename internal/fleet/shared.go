package fleet

import (
	"slices"

	"kedge/internal/manifest"
)

// duplicate is a resource with the target of an earlier one, where at least one of them is a module's.
type duplicate struct {
	first, second int
	likeness      likeness
}

// likeness is how the desired states of two resources compare.
type likeness int

const (
	unlike likeness = iota
	// alike resources become one.
	alike
	// undecidable ones are left to the machine, which knows its facts.
	undecidable
)

// findDuplicates unites the resources that manage one target in the same way. The first of them stands for
// all, which is the one of a layer if there is one.
func (g *graph) findDuplicates(e *evaluation) {
	if len(e.uses) == 0 {
		return
	}
	type key struct {
		kind   manifest.Type
		target manifest.Target
	}
	firsts := make(map[key]int, len(g.instances))
	g.shared, g.into = map[int]bool{}, map[int]int{}
	for i, in := range g.instances {
		if len(in.claims) == 0 {
			continue
		}
		k := key{in.ref.Type, in.target()}
		first, taken := firsts[k]
		if !taken {
			firsts[k] = i
			continue
		}
		if in.ref.Use == "" {
			continue
		}
		t := duplicate{first, i, e.compare(g.instances[first], in)}
		if g.duplicates = append(g.duplicates, t); t.likeness != unlike {
			g.shared[first], g.shared[i], g.into[i] = true, true, i
		}
		if t.likeness == alike {
			g.into[i] = first
		}
	}
}

func (e *evaluation) compare(a, b *instance) likeness {
	switch {
	case len(a.unknown)+len(b.unknown) > 0:
		return undecidable
	case e.desiredDigest(a) == e.desiredDigest(b):
		return alike
	}
	return unlike
}

func (e *evaluation) desiredDigest(in *instance) string {
	// The rendering may be another host's, with that one's name in it.
	if in.from.writesHost && e.host.mode&contentUnused != 0 {
		in = e.reinstantiate(in, e.host)
	}
	in.digested.Do(func() {
		v, _ := e.host.files.hashed(in, in.values) // the manifest reports a file that cannot be read
		in.digest = string(appendList([]byte(resourceDigest(in, v)), sortedSet(slices.Clone(in.secrets)), appendText))
	})
	return in.digest
}

// duplicatesAlike reports whether another host's instances unite as the graph's do.
func (g *graph) duplicatesAlike(e *evaluation, instances []*instance) bool {
	return !slices.ContainsFunc(g.duplicates, func(t duplicate) bool {
		first, second := instances[t.first], instances[t.second]
		return first.target() != second.target() || e.compare(first, second) != t.likeness
	})
}

// target is that of the resource itself, whose claim follows those of its entries.
func (in *instance) target() manifest.Target { return in.claims[len(in.claims)-1].Target }

// standsFor returns the index of the resource that is in the manifest for the one at i.
func (g *graph) standsFor(i int) int {
	if first, is := g.into[i]; is {
		return first
	}
	return i
}

// claimants leaves out the instances whose claims an earlier one makes for them.
func (g *graph) claimants() (instances []*instance) {
	if len(g.into) == 0 {
		return g.instances
	}
	for i, in := range g.instances {
		if _, isDuplicate := g.into[i]; !isDuplicate {
			instances = append(instances, in)
		}
	}
	return instances
}

// listed reports whether the instance at i is a resource of the manifest.
func (g *graph) listed(i int) bool { return g.instances[i].isResource() && g.standsFor(i) == i }

// others lists the instances that the one at i stands for, besides itself.
func (g *graph) others(i int) (others []*instance) {
	if !g.shared[i] {
		return nil
	}
	for _, t := range g.duplicates {
		if t.first == i && t.likeness == alike {
			others = append(others, g.instances[t.second])
		}
	}
	return others
}

// unite gives a resource the more careful of each setting that another of its declarers has.
func (b *builder) unite(resource *manifest.Resource, other *instance) {
	resource.Aliases = append(resource.Aliases, other.ref)
	resource.RebootRequired = resource.RebootRequired || other.values["rebootRequired"] == true
	resource.ReportDrift = resource.ReportDrift || other.values["drift"] == "report"
	resource.Sensitive, resource.WritesSecret = resource.Sensitive || other.isSensitive(), resource.WritesSecret || other.writesSecret()
	if pruning := b.uses.pruning(other); keeps(b.policy.Prunes(pruning)) > keeps(b.policy.Prunes(resource.Prune)) {
		resource.Prune = pruning
	}
}

// keeps orders the settings of prune by how much they keep.
func keeps(prune *bool) int {
	switch {
	case prune == nil:
		return 1
	case *prune:
		return 0
	}
	return 2
}
