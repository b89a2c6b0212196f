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
	for i := range p.nodes {
		if f := &p.nodes[i].footprint; f.Path != "" {
			p.nodes[i].container = in.afterContainer(i, f.Path, f.Absent)
		} else if f.After != "" {
			in.afterContainer(i, f.After, false)
		}
	}
	// What a path leads to counts for less than what it lies in.
	for i := range p.nodes {
		if f := &p.nodes[i].footprint; f.Path != "" && f.After != "" {
			in.afterContainer(i, f.After, false)
		}
	}
	in.orderUnits()
	in.orderMounts()
	in.orderStops()
}

// orderUnits puts a unit that is to be validated after the links and the results of commands that it names, and a drop-in after
// its unit, since systemd rejects either while the program is missing.
func (in *inference) orderUnits() {
	for i := range in.nodes {
		file, is := in.nodes[i].Desired.(*manifest.File)
		if !is || file.Validator != "systemd-unit" || file.Content == nil || file.Content.Size > manifest.MaxShown {
			continue
		}
		if unit, dropIn := strings.CutSuffix(path.Dir(file.Path), ".d"); dropIn {
			for _, j := range in.atPath[unit] {
				in.link(j, i)
			}
		}
		text, _ := file.Content.Bytes() // writing it will fail for the same reason
		for j := range in.nodes {
			other, made := &in.nodes[j].footprint, ""
			if other.Form == manifest.FormLink && !other.Absent {
				made = other.Path
			} else if in.nodes[j].Ref.Type == manifest.TypeExec {
				made = other.Uses
			}
			if made != "" && bytes.Contains(text, []byte(made)) {
				in.link(j, i)
			}
		}
	}
}

func (in *inference) note(i int) {
	f := &in.nodes[i].footprint
	switch f.Target.Type {
	case manifest.TypeUser:
		in.users[f.Target.Name] = i
	case manifest.TypeGroup:
		in.groups[f.Target.Name] = i
	}
	if f.Path != "" {
		in.atPath[f.Path] = append(in.atPath[f.Path], i)
	}
}

func (in *inference) afterAccounts(i int) {
	after := func(accounts map[string]int, name string) bool {
		j, ok := accounts[name]
		return ok && in.link(j, i)
	}
	f := &in.nodes[i].footprint
	after(in.users, f.Owners.Owner)
	if !after(in.groups, f.Owners.Group) {
		after(in.users, f.Owners.Group)
	}
	for _, name := range f.Groups {
		after(in.groups, name)
	}
	switch f.Target.Type {
	case manifest.TypeUser:
		// A new user's primary group is the one of its own name, unless it has another.
		if j, ok := in.groups[f.Target.Name]; ok && !in.nodes[j].footprint.Absent {
			in.link(j, i)
		}
	case manifest.TypeGroup:
		// A group can go only once it is nobody's primary group.
		for j := 0; f.Absent && j < len(in.nodes); j++ {
			if in.nodes[j].footprint.Target.Type == manifest.TypeUser {
				in.link(j, i)
			}
		}
	}
}

// afterContainer puts a resource after the nearest one at or above its path, or before that one if both are to go.
// It returns the one that now comes first, or -1.
func (in *inference) afterContainer(i int, name string, absent bool) int {
	for dir := name; ; dir = path.Dir(dir) {
		for _, j := range slices.Backward(in.atPath[dir]) {
			if !in.contains(j, i, dir == name) {
				continue
			}
			switch goes := in.nodes[j].footprint.Absent; {
			case goes && absent:
				if in.link(i, j) {
					return -1
				}
			case goes && in.nodes[j].footprint.Form == manifest.FormDirectory:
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
	kind, form := in.nodes[outer].Ref.Type, in.nodes[outer].footprint.Form
	if !samePath {
		return form != manifest.FormEdit
	}
	if form == manifest.FormEdit && in.nodes[inner].footprint.Form == manifest.FormEdit {
		return false // parts of one file need nothing of each other
	}
	innerKind := in.nodes[inner].Ref.Type
	return form == manifest.FormMount && outer != inner || slices.Index(manifest.Types, kind) < slices.Index(manifest.Types, innerKind)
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
