package converge

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
)

// inference adds the edges that go without saying.
type inference struct {
	*Program
	users, groups map[string]int
	// atPath holds the resources of each path, in the order of their types.
	atPath map[string][]int
	// visited marks the nodes that the search numbered searches has seen.
	visited  []int
	searches int
}

func (p *Program) linkInferred() {
	in := inference{
		Program: p, users: map[string]int{}, groups: map[string]int{},
		atPath: make(map[string][]int, len(p.nodes)), visited: make([]int, len(p.nodes)),
	}
	for _, kind := range manifest.Types {
		for i := range p.nodes {
			if p.nodes[i].Ref.Type == kind {
				in.note(i)
			}
		}
	}
	// Accounts go first: a directory cannot have its owner before the user exists, but a home can wait.
	for i := range p.nodes {
		in.afterAccounts(i)
	}
	for i, n := range p.nodes {
		if user, ok := n.Desired.(*manifest.User); ok && user.Home != "" && !user.Absent {
			in.afterContainer(i, place{path: user.Home})
		} else if at := placeOf(n.Resource); at.path != "" {
			p.nodes[i].container = in.afterContainer(i, at)
		}
	}
	// A link must not switch to something that failed to arrive.
	for i, n := range p.nodes {
		if link, ok := n.Desired.(*manifest.Symlink); ok && !link.Absent {
			target := path.Clean(link.Target)
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(link.Path), target)
			}
			in.afterContainer(i, place{path: target})
		}
	}
	in.orderUnits()
}

// orderUnits puts a unit that is to be validated after the links that it names, and a drop-in after
// its unit, since systemd rejects either while the program is missing.
func (in *inference) orderUnits() {
	for i, n := range in.nodes {
		file, is := n.Desired.(*manifest.File)
		if !is || file.Validator != "systemd-unit" || file.Content == nil || file.Content.Size > manifest.MaxShown {
			continue
		}
		if unit, dropIn := strings.CutSuffix(path.Dir(file.Path), ".d"); dropIn {
			for _, j := range in.atPath[unit] {
				in.link(j, i)
			}
		}
		text, _ := file.Content.Bytes() // writing it will fail for the same reason
		for j, other := range in.nodes {
			if link, is := other.Desired.(*manifest.Symlink); is && !link.Absent && bytes.Contains(text, []byte(link.Path)) {
				in.link(j, i)
			}
		}
	}
}

func (in *inference) note(i int) {
	switch d := in.nodes[i].Desired.(type) {
	case *manifest.User:
		in.users[d.Name] = i
	case *manifest.Group:
		in.groups[d.Name] = i
	}
	if at := placeOf(in.nodes[i].Resource); at.path != "" {
		in.atPath[at.path] = append(in.atPath[at.path], i)
	}
}

func (in *inference) afterAccounts(i int) {
	after := func(accounts map[string]int, name string) bool {
		j, ok := accounts[name]
		return ok && in.link(j, i)
	}
	switch d := in.nodes[i].Desired.(type) {
	case *manifest.User:
		for _, name := range slices.Concat([]string{d.PrimaryGroup}, d.Groups, d.MemberOf) {
			after(in.groups, name)
		}
		// A new user's primary group is the one of its own name, unless it has another.
		if j, ok := in.groups[d.Name]; ok && !in.nodes[j].Desired.(*manifest.Group).Absent {
			in.link(j, i)
		}
	case *manifest.Group:
		// A group can go only once it is nobody's primary group.
		for j := 0; d.Absent && j < len(in.nodes); j++ {
			if in.nodes[j].Ref.Type == manifest.TypeUser {
				in.link(j, i)
			}
		}
	case *manifest.Exec:
		after(in.users, d.User)
	default:
		at := placeOf(in.nodes[i].Resource)
		after(in.users, at.Owner)
		if !after(in.groups, at.Group) {
			after(in.users, at.Group)
		}
	}
}

// afterContainer puts a resource after the nearest one at or above its path, or before that one if both are to go.
// It returns the one that now comes first, or -1.
func (in *inference) afterContainer(i int, at place) int {
	for dir := at.path; ; dir = path.Dir(dir) {
		for _, j := range slices.Backward(in.atPath[dir]) {
			if !in.contains(j, i, dir == at.path) {
				continue
			}
			switch goes := placeOf(in.nodes[j].Resource).absent; {
			case goes && at.absent:
				if in.link(i, j) {
					return -1
				}
			case goes && in.nodes[j].Ref.Type == manifest.TypeDirectory:
				// It will refuse to go, which must not block what it holds.
			case in.link(j, i):
				return j
			}
		}
		if dir == "/" || dir == "." {
			return -1
		}
	}
}

func (in *inference) contains(outer, inner int, samePath bool) bool {
	kind := in.nodes[outer].Ref.Type
	if !samePath {
		return kind != manifest.TypeLine
	}
	innerKind := in.nodes[inner].Ref.Type
	return kind == manifest.TypeMount && outer != inner || slices.Index(manifest.Types, kind) < slices.Index(manifest.Types, innerKind)
}

// link makes then need first, unless that would contradict the edges that are there.
func (in *inference) link(first, then int) bool {
	if in.searches++; in.reaches(first, then) {
		return false
	}
	in.nodes[then].needs = append(in.nodes[then].needs, first)
	return true
}

func (in *inference) reaches(from, to int) bool {
	if from == to {
		return true
	}
	if in.visited[from] == in.searches {
		return false
	}
	in.visited[from] = in.searches
	return slices.ContainsFunc(in.nodes[from].needs, func(next int) bool { return in.reaches(next, to) })
}
