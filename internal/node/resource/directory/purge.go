package directory

import (
	"io/fs"
	"path"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// strangers lists the entries of a directory that neither its tree nor another resource has a use
// for. It leaves alone mounts, the way to them, and the directories that other resources manage.
func (p provider) strangers(r *manifest.Resource, dir *manifest.Directory) (found []string, err error) {
	resolved, err := p.Host.Resolve(dir.Path)
	if err != nil {
		return nil, err
	}
	own := make(map[string]bool, len(dir.Tree))
	for _, entry := range dir.Tree {
		own[path.Join(resolved, entry.Path)] = entry.IsDir()
	}
	err = p.Host.Walk(resolved, func(name string, info host.Info) error {
		claim := p.Claim(r, name)
		descend, inTree := own[name]
		switch {
		case name == resolved && claim <= resource.Shared:
			return nil
		case claim > resource.Holds || info.IsDir() && path.Base(name) == "lost+found" || p.Host.IsMountPoint(name):
		case descend || claim == resource.Holds || !inTree && info.IsDir() && p.holdsMount(name):
			return nil
		case !inTree:
			found = append(found, strings.TrimPrefix(name[len(resolved):], "/"))
		}
		return fs.SkipDir
	})
	return found, err
}

func (p provider) holdsMount(dir string) (holds bool) {
	_ = p.Host.Walk(dir, func(name string, _ host.Info) error { // removing it will meet the same error
		if holds = p.Host.IsMountPoint(name); holds {
			return fs.SkipAll
		}
		return nil
	})
	return holds
}
