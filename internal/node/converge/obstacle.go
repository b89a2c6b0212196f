package converge

import (
	"fmt"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// obstacle says why a missing path cannot be made: something other than a directory lies on the way to it.
// A plan passes over one that an earlier step may take away.
func (p *pass) obstacle(n *node) error {
	name := n.footprint.Path
	// Most new paths lie in a declared directory, which the pass has just seen to.
	if c := n.container; c >= 0 && !p.env.Plan && p.nodes[c].Ref.Type == manifest.TypeDirectory && p.nodes[c].footprint.Path == path.Dir(name) {
		return nil
	}
	var info host.Info
	at := name
	for !info.Exists() && len(at) > 1 {
		at = path.Dir(at)
		info, _ = p.machine.host.Stat(at) // the change reports any other error
	}
	if !info.Exists() || info.IsDir() || p.env.Awaits(manifest.TypePackage, manifest.TypeExec, manifest.TypeScript) || p.env.Plan && (p.planned[at] != "" || p.mayReplace(at)) {
		return nil
	}
	return fmt.Errorf("cannot make %s: %s is %s, and not a directory", name, at, info.Noun())
}

func (p *pass) mayReplace(name string) bool {
	actual := p.machine.throughLinks(name)
	return slices.ContainsFunc(p.env.Changed, func(r *manifest.Resource) bool {
		changed := r.Desired.Footprint().Path
		return changed != "" && (host.Within(name, changed) || host.Within(actual, p.machine.throughLinks(changed)))
	})
}
