package converge

import (
	"cmp"
	"context"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// directory removes one that Kedge made, unless it holds something.
func (pp *pathPruner) directory(r *release, now host.Snapshot) (found resource.Difference, err error) {
	name := r.Target.Name
	switch {
	case !now.Exists():
	case pp.isVacant(name):
		found.Action, found.Reason = protocol.ActionRemove, "remove "+name
		found.Apply = func(context.Context) error { return pp.removeVacant(name) }
	case pp.pass.needs()[name] && !pp.holdsData(name):
		// It is left as it would have been made for what is in it.
		found = pp.metadata(r, now, r.Managed)
	default:
		found.Reason = name + " stays, as it is not empty"
	}
	return found, nil
}

// isVacant reports whether a path holds nothing but containers that Kedge made and has no more use for.
func (pp *pathPruner) isVacant(name string) bool {
	p := pp.pass
	info, err := pp.Host.Lstat(name)
	switch {
	case err != nil || p.needs()[name]:
		return false
	case !info.Exists(), p.planned[name] == protocol.ActionRemove && !info.IsDir():
		return true
	case !p.inventory.Made[name] && !pp.going[name], pp.Host.IsMountPoint(name) && !pp.Plan:
		return false
	case !info.IsDir():
		return info.IsFile() && info.Size == 0
	}
	entries, err := pp.Host.List(name)
	return err == nil && !slices.ContainsFunc(entries, func(entry string) bool { return !pp.isVacant(path.Join(name, entry)) })
}

// holdsData reports whether a directory has an entry that the manifest knows nothing of.
func (pp *pathPruner) holdsData(name string) bool {
	entries, err := pp.Host.List(name)
	return err != nil || slices.ContainsFunc(entries, func(entry string) bool {
		entry = path.Join(name, entry)
		if _, declared := pp.pass.declared[manifest.PathTarget(entry)]; declared || pp.members()[entry] || pp.isVacant(entry) {
			return false
		}
		info, _ := pp.Host.Lstat(entry)
		return !pp.pass.needs()[entry] || info.IsDir() && pp.pass.inventory.Made[entry] && pp.holdsData(entry)
	})
}

// removeVacant removes one entry at a time, so that whatever has arrived since the look makes it fail.
func (pp *pathPruner) removeVacant(name string) error {
	var names []string
	err := pp.Host.Walk(name, func(entry string, info host.Info) error {
		if info.IsDir() || info.Size == 0 && pp.pass.inventory.Made[entry] {
			names = append(names, entry)
		}
		return nil
	})
	err = cmp.Or(err, pp.Host.Expect(names...))
	for _, entry := range slices.Backward(names) {
		if err == nil {
			err = pp.Host.Remove(entry)
		}
	}
	return err
}

// needs has the paths that must go on being directories, or shared files, for the manifest's sake.
func (p *pass) needs() map[string]bool {
	if p.needed != nil {
		return p.needed
	}
	p.needed = map[string]bool{"/": true}
	add := func(name string) {
		for ; name != "" && !p.needed[name]; name = path.Dir(name) {
			p.needed[name] = true
		}
	}
	for target, is := range p.declared {
		switch f := &is.node.footprint; {
		case f.Absent:
		case target.Type != manifest.TypeFile:
			add(f.Path)
			add(f.Uses)
			add(p.machine.kinds[is.node.Ref.Type].Edits)
		case slices.Contains(is.aspects, manifest.AspectDirectory):
			add(target.Name)
		default:
			add(path.Dir(target.Name))
		}
	}
	return p.needed
}

// isInTheWay reports whether the manifest wants a file or a link at or above a path.
func (p *pass) isInTheWay(name string) bool {
	for ; len(name) > 1; name = path.Dir(name) {
		if is, declared := p.declared[manifest.PathTarget(name)]; declared && !slices.Contains(is.aspects, manifest.AspectDirectory) {
			return true
		}
	}
	return false
}

// sweep removes the containers that were made for what has been pruned. One that cannot go does no harm.
func (p *pass) sweep(matches func(name string) bool) {
	if len(p.vacated) == 0 {
		return
	}
	pruner, seen := p.newPathPruner(), map[string]bool{}
	clear(pruner.going)
	var vacant []string
	for _, name := range p.vacated {
		for ; len(name) > 1 && !seen[name]; name = path.Dir(name) {
			if seen[name] = true; p.inventory.Made[name] && matches(name) && pruner.isVacant(name) {
				vacant = append(vacant, name)
			}
		}
	}
	if p.env.Plan {
		for _, name := range vacant {
			p.planned[name] = protocol.ActionRemove
		}
	} else if len(vacant) > 0 {
		_ = p.housekeep(func() error {
			for _, name := range vacant {
				if pruner.removeVacant(name) == nil {
					p.inventory.SetMade(name, false)
				}
			}
			return p.env.Host.Sync()
		})
	}
}
