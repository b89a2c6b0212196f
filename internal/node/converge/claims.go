package converge

import (
	"fmt"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// claims says who has a use for each path. Its paths have no link before their last element,
// so that /lib/x and /usr/lib/x are one where they are one on disk.
type claims struct {
	machine *Machine
	made    map[string][]claim
	holds   map[string]bool
	// parents maps a directory to where it leads.
	parents map[string]string
}

type claim struct {
	by    *manifest.Resource
	level resource.Claim
}

// claims is read again after each change, which may have moved a link or unpacked an archive.
func (f *files) claims() claims {
	c, _ := f.claimed.Get(f.host, func() (claims, error) { return f.pass.claims(f.pass.env), nil })
	return c
}

func (p *Program) claims(env *resource.Env) claims {
	c := claims{machine: p.machine, made: map[string][]claim{}, holds: map[string]bool{}, parents: map[string]string{}}
	for _, name := range p.machine.own {
		c.add(nil, name, resource.Reserved)
	}
	purges := slices.ContainsFunc(p.nodes, func(n node) bool { return n.footprint.Purges })
	for i := range p.nodes {
		n := &p.nodes[i]
		r, level := n.Resource, c.addDeclared(n)
		for _, name := range p.pathsOf(n) {
			c.add(r, name, level)
		}
		if brings := p.machine.kinds[r.Ref.Type].Brings; purges && brings != nil {
			for _, name := range brings(env, r) {
				c.add(r, name, resource.Brought)
			}
		}
	}
	return c
}

// addDeclared adds the paths that a resource names besides its targets, and returns its claim to those.
func (c claims) addDeclared(n *node) resource.Claim {
	f := &n.footprint
	c.add(n.Resource, f.Uses, resource.Shared)
	// The directories of a tree are among the targets.
	for _, entry := range f.Entries {
		if !entry.IsDir() {
			c.add(n.Resource, path.Join(f.Path, entry.Path), resource.Managed)
		}
	}
	switch {
	case f.Form == manifest.FormEdit, f.Form == manifest.FormUnpacked:
		return resource.Edited
	case f.MayHold(), f.Form == manifest.FormFile && !f.Whole:
		return resource.Shared
	}
	return resource.Managed
}

func (c claims) add(by *manifest.Resource, name string, level resource.Claim) {
	if name == "" {
		return
	}
	parent, known := c.parents[path.Dir(name)]
	if !known {
		parent = path.Dir(c.machine.throughLinks(name))
		c.parents[path.Dir(name)] = parent
		for _, dir := range []string{parent, path.Dir(name)} {
			for ; len(dir) > 1; dir = path.Dir(dir) {
				c.holds[dir] = true
			}
		}
	}
	name = path.Join(parent, path.Base(name))
	if made := (claim{by, level}); !slices.Contains(c.made[name], made) {
		c.made[name] = append(c.made[name], made)
	}
}

func (f *files) Claim(r *manifest.Resource, name string) resource.Claim {
	if slices.ContainsFunc(f.pass.machine.own, func(own string) bool { return host.Within(name, own) }) {
		return resource.Reserved
	}
	c, level := f.claims(), resource.Unclaimed
	if c.holds[name] {
		level = resource.Holds
	}
	for _, made := range c.made[name] {
		if made.by != r {
			level = max(level, made.level)
		}
	}
	return level
}

func (f *files) Occupant(name string) (first *manifest.Resource) {
	top := f.pass.machine.throughLinks(name)
	for at, claims := range f.claims().made {
		for _, made := range claims {
			stays := made.by != nil && made.level > resource.Brought && !made.by.Desired.Footprint().Absent
			if stays && host.Within(at, top) && (first == nil || made.by.Ref.String() < first.Ref.String()) {
				first = made.by
			}
		}
	}
	return first
}

// contested refuses to replace a file that another resource would put back. The repository cannot see
// that two paths are one through a link, nor which files a User or a Repository has on this machine.
func (f *files) contested(r *manifest.Resource) error {
	at := r.Desired.Footprint()
	if at.Form == manifest.FormEdit {
		return f.contestedEdit(at.Path)
	}
	if at.Form != manifest.FormLink && !at.Whole {
		return nil
	}
	for _, made := range f.claims().made[f.pass.machine.throughLinks(at.Path)] {
		if made.by != r && made.level == resource.Managed && (!at.Absent || !made.by.Desired.Footprint().Absent) {
			return fmt.Errorf("cannot manage %s: %s manages it too", at.Path, made.by.Ref)
		}
	}
	return nil
}

// contestedEdit refuses to edit, through a link, a file of which the repository gives every line.
func (f *files) contestedEdit(name string) error {
	actual, _ := f.host.Resolve(name) // the look has just done so
	for _, made := range f.claims().made[actual] {
		if made.level != resource.Managed {
			continue
		}
		if other := made.by.Desired.Footprint(); other.Whole || len(other.Entries) > 0 {
			return fmt.Errorf("cannot edit %s: %s manages all of its content", name, made.by.Ref)
		}
	}
	return nil
}
