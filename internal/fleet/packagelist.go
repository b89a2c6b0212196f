package fleet

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"kedge/internal/manifest"
)

// namesField makes a declaration a list: it stands for one resource of each name, with its other fields.
const namesField = "names"

// splitLists puts the members of each list in its place. They merge with their namesakes as if each had been
// declared by itself. A list whose names are not known stays, and makes nothing on a machine.
func (x *expansion) splitLists(instances []*instance) []*instance {
	isList := func(in *instance) bool {
		return in.ref.Type == manifest.TypePackage && in.from.winner(namesField) != nil
	}
	if !slices.ContainsFunc(instances, isList) {
		return instances
	}
	var split, unsplit []*instance
	for _, in := range instances {
		if !isList(in) {
			split = append(split, in)
			continue
		}
		names, known := in.values[namesField].([]string)
		switch {
		case slices.Contains(in.secretSlots, namesField):
			x.problems.add(in.position(namesField), "names cannot hold a secret%s", x.uses.trail(in.ref.Use))
		case known && len(in.problems) == 0:
			if split = append(split, x.membersOfList(in, names)...); len(names) == 0 {
				x.unlisted = append(x.unlisted, in.from.asMember())
			}
			continue
		case x.host.mode == 0 && len(in.unknown) > 0 && !in.omitted:
			// Its packages would otherwise be pruned.
			x.problems.add(in.position(namesField), "%s depends on %s, which is not known here", in.ref, in.unknown[0])
		}
		unsplit, x.unlisted = append(unsplit, in), append(x.unlisted, in.from)
	}
	split = x.repository.mergeNamesakes(x.evaluation, split)
	for _, in := range unsplit {
		if i, taken := slices.BinarySearchFunc(split, in, byRef); taken {
			x.take(in)
		} else {
			split = slices.Insert(split, i, in)
		}
	}
	return split
}

// membersOfList is shared by the hosts that share the list.
func (x *expansion) membersOfList(list *instance, names []string) []*instance {
	list.split.Do(func() {
		m := list.from.asMember()
		for _, name := range sortedSet(slices.Clone(names)) {
			scope, _ := x.scopeOf(list, x.host) // only other data can bring problems
			member := m.instantiate(x.host.files, scope, name, m.when)
			member.lists = []string{list.ref.Name}
			list.members = append(list.members, member)
		}
	})
	return list.members
}

// asMember is the resource without the fields that make several of it.
func (m *merged) asMember() *merged {
	m.membered.Do(func() {
		m.member = newMerged(m.declarations)
		m.member.within, m.member.doubt = m.within, m.doubt
		m.member.fold()
		multiplies := func(s *setting) bool { return s.field.Name == namesField || s.field.Name == "forEach" }
		m.member.settings = slices.DeleteFunc(m.member.settings, multiplies)
		m.member.rivals = slices.DeleteFunc(m.member.rivals, func(pair [2]*setting) bool { return multiplies(pair[0]) })
	})
	return m.member
}

// mayList reports whether a list that could not be split may have a name.
func (m *merged) mayList(ref manifest.Ref) bool {
	s := m.winner(namesField)
	if s == nil || m.top().kind != ref.Type {
		return false
	}
	names, literal := s.value.([]string)
	return slices.Contains(names, ref.Name) || !literal && slices.ContainsFunc(s.items, func(t text) bool {
		return s.shape != yaml.SequenceNode || matches(t.pattern(), ref.Name)
	})
}

// listedIn adds the members of the lists that a name or a pattern fits.
func (l *linker) listedIn(found []int, ref manifest.Ref) []int {
	if ref.Type != manifest.TypePackage {
		return found
	}
	for _, i := range l.listMembers {
		in := l.instances[i]
		if in.ref.Use == ref.Use && slices.ContainsFunc(in.lists, func(list string) bool { return matches(ref.Name, list) }) && !slices.Contains(found, i) {
			found = append(found, i)
		}
	}
	return found
}
