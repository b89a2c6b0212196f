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
		in.edges = append(in.edges, edge{s.field.Name, ref, s.positionOf(i, len(refs))})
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

	// duplicates are in the order of their second resources. into leads from each of those that does not clash to the
	// one that stands for it, and shared has both.
	duplicates []duplicate
	into       map[int]int
	shared     map[int]bool
}

// link is an edge that leads to the instance at an index.
type link struct {
	*edge
	index int
}

// link follows the references of instances, or borrows that from an earlier host for which it is the same.
func (e *evaluation) link(instances []*instance, unlisted []*merged) *graph {
	s := e.host.stack
	if last := s.linked.Load(); last != nil && slices.Equal(last.unlisted, unlisted) &&
		slices.EqualFunc(last.instances, instances, linksAlike) && last.clashesAlike(instances) && last.duplicatesAlike(e, instances) {
		borrowed := *last
		borrowed.instances = instances
		return &borrowed
	}
	g := &graph{instances: instances, links: make([][]link, len(instances)), unlisted: unlisted}
	g.findDuplicates(e)
	(&linker{graph: g, host: e}).followAll()
	g.findCycles(e.uses)
	g.findClashes(e.uses)
	g.mentioned = sync.OnceValue(func() map[string]bool { return mentionedBy(instances) })
	s.linked.Store(g)
	return g
}

func linksAlike(a, b *instance) bool {
	return a == b || a.from == b.from && a.ref == b.ref && a.dropped() == b.dropped() &&
		(a.doubt == nil) == (b.doubt == nil) && (len(a.problems) == 0) == (len(b.problems) == 0) && slices.Equal(a.edges, b.edges) &&
		slices.Equal(a.lists, b.lists)
}

// index finds a resource, or where it would be.
func (g *graph) index(ref manifest.Ref) (int, bool) {
	return slices.BinarySearchFunc(g.instances, ref, func(in *instance, ref manifest.Ref) int { return compareRefs(in.ref, ref) })
}

// mayMake reports whether other data could give the resource a name that fits ref.
func (m *merged) mayMake(ref manifest.Ref) bool {
	return m.within == ref.Use && (m.top().mayMake(ref) || m.mayList(ref))
}

func (d *declaration) mayMake(ref manifest.Ref) bool {
	pattern := d.name.pattern()
	return d.kind == ref.Type && (matches(pattern, ref.Name) || matches(ref.Name, pattern))
}

// maxHints bounds the search for near misses, which is slow in a large manifest.
const maxHints = 20

func (g *graph) hint(missing manifest.Ref) string {
	if len(g.problems) >= maxHints {
		return ""
	}
	names := map[string]bool{}
	for _, in := range g.instances {
		if in.ref.Name == missing.Name && (missing.Use == "" || in.ref.Use == missing.Use) {
			return "; did you mean " + strings.TrimPrefix(in.ref.String(), missing.Use+"/") + "?"
		}
		if in.ref.Type == missing.Type && in.ref.Use == missing.Use {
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

func (g *graph) findCycles(uses uses) {
	const unseen, open, done = 0, 1, 2
	state := make([]byte, len(g.instances))
	var trail []int
	var visit func(i int)
	visit = func(i int) {
		state[i], trail = open, append(trail, i)
		reported := false
		for _, next := range g.links[i] {
			switch {
			case g.instances[next.index].doubt != nil:
			case state[next.index] == unseen:
				visit(next.index)
			case state[next.index] == open && !reported && len(g.problems) < maxHints:
				reported = true
				var names []string
				for _, member := range slices.Concat([]int{i}, trail[slices.Index(trail, next.index):]) {
					names = append(names, g.instances[member].ref.String())
				}
				g.problems.add(next.at, "a cycle: %s%s", strings.Join(names, " -> "), uses.trail(g.instances[i].ref.Use))
			}
		}
		state[i], trail = done, trail[:len(trail)-1]
	}
	for i := range g.instances {
		if state[i] == unseen && g.instances[i].doubt == nil {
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
