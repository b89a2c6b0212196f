package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
)

// maxUseLinks bounds the links that the references to and from whole uses come to on one host.
const maxUseLinks = 2_000_000

// linker turns the edges of a graph's instances into links between its resources.
type linker struct {
	*graph
	host *evaluation
	// members has the indexes of the instances directly in each use.
	members map[string][]int
	// optional has the links that are left out where they would close a cycle, by the resource that they lead to.
	optional map[int][]optionalLink
	// requirers has, for each link that a shared resource may get from a use's requires, the declarers that have it.
	requirers map[[2]int]map[int]bool
	// declarers counts the instances that each shared resource stands for.
	declarers map[int]int
	useLinks  int
	// listMembers has the indexes of the instances that a list has made.
	listMembers []int
}

type optionalLink struct {
	from int
	*edge
}

func (l *linker) followAll() {
	l.members, l.optional = map[string][]int{}, map[int][]optionalLink{}
	l.requirers, l.declarers = map[[2]int]map[int]bool{}, map[int]int{}
	for i := range l.shared {
		l.declarers[l.standsFor(i)]++
	}
	for i, in := range l.instances {
		if in.lists != nil {
			l.listMembers = append(l.listMembers, i)
		}
		if in.ref.Use != "" {
			l.members[in.ref.Use] = append(l.members[in.ref.Use], i)
		}
	}
	for i, in := range l.instances {
		for j := 0; j < len(in.edges) && !in.dropped() && l.useLinks <= maxUseLinks; j++ {
			l.follow(i, &in.edges[j])
		}
	}
	// These may close a cycle that is nobody's fault: a use's shared Service can wait for something that requires that use.
	for _, to := range slices.Sorted(maps.Keys(l.optional)) {
		needed := map[int]bool{}
		l.reach(to, needed)
		for _, o := range l.optional[to] {
			if !needed[o.from] {
				l.links[o.from] = append(l.links[o.from], link{o.edge, to})
			}
		}
	}
}

func (l *linker) reach(from int, reached map[int]bool) {
	reached[from] = true
	for _, next := range l.links[from] {
		if !reached[next.index] {
			l.reach(next.index, reached)
		}
	}
}

func (l *linker) follow(from int, e *edge) {
	in, sources := l.instances[from], []int{from}
	if in.isUse() {
		sources = l.sourcesIn(from, e)
	}
	for _, target := range l.targets(from, e) {
		whole := l.instances[target].isUse()
		resources := l.resourcesOf(nil, target)
		if whole || in.isUse() {
			if l.useLinks += len(sources) * len(resources); l.useLinks > maxUseLinks {
				l.problems.addError(e.at, fmt.Errorf("the host is past the %w of %d references between the resources of modules", template.ErrLimit, maxUseLinks))
				return
			}
		}
		for _, resource := range resources {
			for _, source := range sources {
				switch first, to := l.standsFor(source), l.standsFor(resource); {
				case first == to && (source != resource || in.isUse() || whole):
				case in.isUse() && e.field == "requires" && l.shared[source]:
					l.requireShared(source, to, e)
				case whole && l.shared[to]:
					l.optional[to] = append(l.optional[to], optionalLink{first, e})
				default:
					l.links[first] = append(l.links[first], link{e, to})
				}
			}
		}
	}
}

// requireShared gives a shared resource a use's requirement once all its declarers have it. So one use cannot hold up
// the others, and a second use that is like the first changes no order.
func (l *linker) requireShared(declarer, to int, e *edge) {
	from := l.standsFor(declarer)
	pair := [2]int{from, to}
	if l.requirers[pair] == nil {
		l.requirers[pair] = map[int]bool{}
	}
	if l.requirers[pair][declarer] = true; len(l.requirers[pair]) == l.declarers[from] {
		l.optional[to] = append(l.optional[to], optionalLink{from, e})
	}
}

// sourcesIn lists the resources that an edge of their use is for: all for a requirement, and the Services for a trigger.
func (l *linker) sourcesIn(use int, e *edge) []int {
	all := l.resourcesOf(nil, use)
	if e.field == "requires" {
		return all
	}
	in := l.instances[use]
	if !in.from.top().module.hasService(map[*module]bool{}) {
		l.problems.add(e.at, "%s of %s goes to its Services, and it has none%s", e.field, in.ref, l.host.uses.trail(in.ref.Use))
	}
	return slices.DeleteFunc(all, func(i int) bool { return l.instances[i].ref.Type != manifest.TypeService })
}

func (m *module) hasService(seen map[*module]bool) bool {
	seen[m] = true
	return slices.ContainsFunc(m.declarations, func(d *declaration) bool {
		return d.kind == manifest.TypeService || d.module != nil && !seen[d.module] && d.module.hasService(seen)
	})
}

// resourcesOf adds the instance at an index or, for a use, all the resources within it.
func (l *linker) resourcesOf(resources []int, i int) []int {
	switch in := l.instances[i]; {
	case in.dropped():
	case in.isUse():
		for _, member := range l.members[in.ref.String()] {
			resources = l.resourcesOf(resources, member)
		}
	default:
		resources = append(resources, i)
	}
	return resources
}

// targets finds the instances that an edge names, starting in the use of the instance that has it.
func (l *linker) targets(from int, e *edge) (found []int) {
	in := l.instances[from]
	to, err := l.host.modules.canonical(e.to)
	if err != nil {
		l.problems.addMendable(e.at, "%s names an %v%s", e.field, err, l.host.uses.trail(in.ref.Use))
		return nil
	}
	// excused means that the edge leads into something that is left out, or cannot be listed.
	scopes, isPattern, excused := []string{in.ref.Use}, false, false
	var step manifest.Ref
	for _, step = range to.Steps() {
		isPattern, found = isPattern || strings.ContainsAny(step.Name, "*?"), nil
		for _, step.Use = range scopes {
			found = l.listedIn(l.matching(found, step), step)
			excused = excused || l.mayLack(step)
		}
		scopes = nil
		for _, i := range found {
			if use := l.instances[i]; use.isUse() && l.host.uses[use.ref.String()] != nil {
				scopes = append(scopes, use.ref.String())
			} else {
				excused = true
			}
		}
		if found == nil {
			break
		}
	}
	switch trail := l.host.uses.trail(in.ref.Use); {
	case found != nil && isPattern:
		return slices.DeleteFunc(found, func(i int) bool { return i == from })
	case found != nil || excused:
	case isPattern:
		l.warnings.addMendable(e.at, "the pattern %s matches no resource%s", to, trail)
	default:
		declarer := "no layer of the host declares"
		if use := l.host.uses[step.Use]; use != nil {
			declarer = fmt.Sprintf("the module %s does not declare", use.ref.Type)
		}
		problem := Problem{Position: e.at, Message: fmt.Sprintf("%s names %s, which %s%s%s", e.field, to, declarer, l.hint(step), trail), mendable: true}
		if in.doubt != nil {
			l.warnings = append(l.warnings, problem.ifIncluded())
		} else {
			l.problems = append(l.problems, problem)
		}
	}
	return found
}

// matching adds the instances of one use, or of the layers, that a name or a pattern fits.
func (g *graph) matching(found []int, ref manifest.Ref) []int {
	start, isPattern := ref, false
	if wildcard := strings.IndexAny(ref.Name, "*?"); wildcard >= 0 {
		start.Name, isPattern = ref.Name[:wildcard], true
	}
	i, exact := g.index(start)
	if !isPattern && exact {
		return append(found, i)
	}
	for ; isPattern && i < len(g.instances); i++ {
		other := g.instances[i].ref
		if other.Type != ref.Type || other.Use != ref.Use || !strings.HasPrefix(other.Name, start.Name) {
			break
		}
		if matches(ref.Name, other.Name) {
			found = append(found, i)
		}
	}
	return found
}

// mayLack reports whether it is no fault if nothing fits a name or a pattern.
func (l *linker) mayLack(ref manifest.Ref) bool {
	if !strings.ContainsAny(ref.Name, "*?") {
		return slices.ContainsFunc(l.unlisted, func(m *merged) bool { return m.mayMake(ref) })
	}
	if use := l.host.uses[ref.Use]; use != nil {
		return slices.ContainsFunc(use.use.module.declarations, func(d *declaration) bool { return d.name.template != nil && d.mayMake(ref) })
	}
	return slices.ContainsFunc(l.host.host.stack.resources, func(m *merged) bool { return m.top().name.template != nil && m.mayMake(ref) })
}
