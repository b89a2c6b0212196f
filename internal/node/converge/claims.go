package converge

import (
	"path"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// claims says who has a use for each path. Its paths have no link before their last element,
// so that /lib/x and /usr/lib/x are one where they are one on disk.
type claims struct {
	// owners has nil for a path that is Kedge's own, or that several resources share.
	owners map[string]*manifest.Resource
	holds  map[string]bool
}

func (p *Program) claims() claims {
	c := claims{owners: map[string]*manifest.Resource{}, holds: map[string]bool{}}
	parents := map[string]string{}
	claim := func(r *manifest.Resource, name string) {
		if name == "" {
			return
		}
		parent, known := parents[path.Dir(name)]
		if !known {
			parent = path.Dir(p.machine.throughLinks(name))
			parents[path.Dir(name)] = parent
			for _, dir := range []string{parent, path.Dir(name)} {
				for ; len(dir) > 1; dir = path.Dir(dir) {
					c.holds[dir] = true
				}
			}
		}
		name = path.Join(parent, path.Base(name))
		if other, taken := c.owners[name]; taken && other != r {
			r = nil
		}
		c.owners[name] = r
	}
	for _, name := range p.machine.own {
		claim(nil, name)
	}
	for _, n := range p.nodes {
		for _, name := range p.pathsOf(n.Resource) {
			claim(n.Resource, name)
		}
	}
	return c
}

func (p *Program) pathsOf(r *manifest.Resource) []string {
	switch d := r.Desired.(type) {
	case *manifest.Directory:
		return []string{d.Path}
	case *manifest.Exec:
		return []string{d.Creates}
	}
	names := []string{placeOf(r).path}
	if user, ok := r.Desired.(*manifest.User); ok {
		names = append(names, user.Home)
	}
	for _, target := range p.targetsOf(r) {
		names = append(names, target.Path)
	}
	return names
}

func (f *files) Claim(r *manifest.Resource, name string) resource.Claim {
	c := f.claims()
	if owner, taken := c.owners[name]; taken && owner != r {
		return resource.Managed
	}
	if c.holds[name] {
		return resource.Holds
	}
	return resource.Unclaimed
}
