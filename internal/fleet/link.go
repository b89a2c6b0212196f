package fleet

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"kedge/internal/fleet/suggest"
	"kedge/internal/manifest"
)

// edge is one reference of an instance. Its name may be a pattern.
type edge struct {
	field string
	to    manifest.Ref
	at    Position
}

func (in *instance) addEdges(s *setting, refs []manifest.Ref) {
	for i, ref := range refs {
		at := s.at
		if len(refs) == len(s.items) {
			at = s.items[i].at
		}
		in.edges = append(in.edges, edge{s.field.Name, ref, at})
	}
}

// graph is the instances of a host, sorted, with their references followed.
type graph struct {
	instances []*instance
	// links is parallel to instances.
	links              [][]link
	problems, warnings Problems
	// unlisted are the resources whose instances are not all known.
	unlisted []*merged
	// mentioned returns every name and detail of the claims, and every directory above one.
	mentioned func() map[string]bool
}

// link is an edge that leads to the instance at an index.
type link struct {
	*edge
	index int
}

// link follows the references of instances, or borrows that from an earlier host for which it is the same.
func (s *stack) link(instances []*instance, unlisted []*merged) *graph {
	if last := s.linked.Load(); last != nil && slices.Equal(last.unlisted, unlisted) &&
		slices.EqualFunc(last.instances, instances, linksAlike) && last.clashesAlike(instances) {
		borrowed := *last
		borrowed.instances = instances
		return &borrowed
	}
	g := &graph{instances: instances, links: make([][]link, len(instances)), unlisted: unlisted}
	for i, in := range instances {
		for j := 0; j < len(in.edges) && !in.dropped(); j++ {
			g.follow(s, i, &in.edges[j])
		}
	}
	g.findCycles()
	g.findClashes()
	g.mentioned = sync.OnceValue(func() map[string]bool { return mentionedBy(instances) })
	s.linked.Store(g)
	return g
}

func linksAlike(a, b *instance) bool {
	return a == b || a.from == b.from && a.ref == b.ref && a.dropped() == b.dropped() && slices.Equal(a.edges, b.edges)
}

// index finds a resource, or where it would be.
func (g *graph) index(ref manifest.Ref) (int, bool) {
	return slices.BinarySearchFunc(g.instances, ref, func(in *instance, ref manifest.Ref) int { return compareRefs(in.ref, ref) })
}

func (g *graph) follow(s *stack, from int, e *edge) {
	prefix, isPattern := e.to.Name, false
	if wildcard := strings.IndexAny(prefix, "*?"); wildcard >= 0 {
		prefix, isPattern = prefix[:wildcard], true
	}
	found := false
	i, _ := g.index(manifest.Ref{Type: e.to.Type, Name: prefix})
	for ; i < len(g.instances) && g.instances[i].ref.Type == e.to.Type && strings.HasPrefix(g.instances[i].ref.Name, prefix); i++ {
		if to := g.instances[i]; to.ref == e.to || isPattern && matches(e.to.Name, to.ref.Name) {
			found = true
			if !to.dropped() && (i != from || !isPattern) {
				g.links[from] = append(g.links[from], link{e, i})
			}
		}
		if !isPattern {
			break
		}
	}
	switch {
	case found:
	case !isPattern && !slices.ContainsFunc(g.unlisted, func(m *merged) bool { return m.mayMake(e.to) }):
		g.problems.addMendable(e.at, "%s names %s, which no layer of the host declares%s", e.field, e.to, g.hint(e.to))
	case isPattern && !slices.ContainsFunc(s.resources, func(m *merged) bool { return m.top().name.template != nil && m.mayMake(e.to) }):
		g.warnings.addMendable(e.at, "the pattern %s matches no resource", e.to)
	}
}

// mayMake reports whether other data could give the resource a name that fits ref.
func (m *merged) mayMake(ref manifest.Ref) bool {
	pattern := m.top().name.pattern()
	return m.top().kind == ref.Type && (matches(pattern, ref.Name) || matches(ref.Name, pattern))
}

// maxHints bounds the search for near misses, which is slow in a large manifest.
const maxHints = 20

func (g *graph) hint(missing manifest.Ref) string {
	if len(g.problems) >= maxHints {
		return ""
	}
	names := map[string]bool{}
	for _, in := range g.instances {
		if in.ref.Name == missing.Name {
			return "; did you mean " + in.ref.String() + "?"
		}
		if in.ref.Type == missing.Type {
			names[in.ref.Name] = true
		}
	}
	return suggest.Hint(missing.Name, maps.Keys(names))
}

// matches takes * for any text and ? for any one character. Unlike path.Match it gives no meaning to
// / and \, which names may hold.
func matches(pattern, name string) bool {
	p, n := []rune(pattern), []rune(name)
	star, resume := -1, 0
	for i, j := 0, 0; ; {
		switch {
		case i < len(p) && p[i] == '*':
			star, resume = i, j
			i++
		case j == len(n):
			return i == len(p)
		case i < len(p) && (p[i] == '?' || p[i] == n[j]):
			i, j = i+1, j+1
		case star >= 0:
			resume++
			i, j = star+1, resume
		default:
			return false
		}
	}
}

func (g *graph) findCycles() {
	const unseen, open, done = 0, 1, 2
	state := make([]byte, len(g.instances))
	var trail []int
	var visit func(i int)
	visit = func(i int) {
		state[i], trail = open, append(trail, i)
		reported := false
		for _, next := range g.links[i] {
			switch {
			case state[next.index] == unseen:
				visit(next.index)
			case state[next.index] == open && !reported && len(g.problems) < maxHints:
				reported = true
				var names []string
				for _, member := range slices.Concat([]int{i}, trail[slices.Index(trail, next.index):]) {
					names = append(names, g.instances[member].ref.String())
				}
				g.problems.add(next.at, "a cycle: %s", strings.Join(names, " -> "))
			}
		}
		state[i], trail = done, trail[:len(trail)-1]
	}
	for i := range g.instances {
		if state[i] == unseen {
			visit(i)
		}
	}
}

// refs lists where one field of an instance leads, sorted.
func (g *graph) refs(from int, field string) []manifest.Ref {
	var refs []manifest.Ref
	for _, link := range g.links[from] {
		if link.field == field {
			refs = append(refs, g.instances[link.index].ref)
		}
	}
	slices.SortFunc(refs, compareRefs)
	return slices.Compact(refs)
}
