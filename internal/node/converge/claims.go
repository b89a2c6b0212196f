package converge

import (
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

func (p *Program) claims() claims {
	c := claims{machine: p.machine, made: map[string][]claim{}, holds: map[string]bool{}, parents: map[string]string{}}
	for _, name := range p.machine.own {
		c.add(nil, name, resource.Reserved)
	}
	for _, n := range p.nodes {
		r := n.Resource
		level := resource.Managed
		switch d := r.Desired.(type) {
		case *manifest.File:
			if d.Content == nil && !d.Absent && r.Err == nil {
				level = resource.Shared
			}
		case *manifest.Directory:
			if !d.Absent {
				level = resource.Shared
			}
			for _, entry := range d.Tree {
				c.add(r, path.Join(d.Path, entry.Path), resource.Shared)
			}
		case *manifest.Line:
			level = resource.Edited
		case *manifest.Mount:
			level = resource.Shared
		case *manifest.User:
			c.add(r, d.Home, resource.Shared)
		case *manifest.Exec:
			c.add(r, d.Creates, resource.Shared)
		}
		c.add(r, placeOf(r).path, level)
		for _, target := range p.targetsOf(r) {
			c.add(r, target.Path, level)
		}
	}
	return c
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
	if slices.ContainsFunc(f.machine.own, func(own string) bool { return host.Within(name, own) }) {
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
