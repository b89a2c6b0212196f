// Package directory manages directories, the trees that are copied into them, and purging.
package directory

import (
	"context"
	"fmt"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/tree"
)

// Kind implements Directory.
func Kind() resource.Kind {
	return resource.Kind{
		Open: resource.Always(func(env *resource.Env) provider { return provider{PosixFiles: resource.PosixFiles{Env: env}} }),
	}
}

type provider struct {
	resource.PosixFiles
	resource.Together
}

func (p provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	dir := request.Desired.(*manifest.Directory)
	info, err := p.Host.Lstat(dir.Path)
	switch {
	case err != nil:
		return resource.Difference{}, err
	case info.Exists() && !info.IsDir():
		return resource.Difference{}, resource.InTheWay(dir.Path, info)
	case dir.Absent && !info.Exists():
		return resource.Difference{}, nil
	case dir.Absent:
		return p.Removal(request.Resource, dir.Path, info), p.removable(dir)
	}
	attrs, ways, err := p.Metadata(ctx, dir.Ownership, dir.Mode, info)
	if err != nil {
		return resource.Difference{}, err
	}
	owners := attrs
	owners.Mode = nil
	work, err := tree.Tree{Env: p.Env, Resource: request.Resource, Top: dir.Path, Entries: dir.Tree, Owners: owners, Replace: dir.Purge}.Compare()
	var strangers []string
	if err == nil && dir.Purge {
		strangers, err = p.strangers(request.Resource, dir)
	}
	if err != nil {
		return resource.Difference{}, err
	}
	apply := func(ctx context.Context) error {
		if err := p.Host.Mkdir(dir.Path, attrs); err != nil {
			return err
		}
		// Purging comes last, so that a failed copy leaves the old set whole.
		if err := work.Apply(ctx); err != nil {
			return err
		}
		paths := make([]string, len(strangers))
		for i, name := range strangers {
			paths[i] = path.Join(dir.Path, name)
		}
		return p.Displace(request.Resource, paths...)
	}
	difference := resource.Update(slices.Concat(ways, tree.Summary("copy", work.Paths()), tree.Summary("purge", strangers)), apply)
	if !info.Exists() {
		difference = resource.Create(dir.Path, apply)
	}
	// What is purged has no diff: nothing says that a stranger's content is fit to be shown.
	work.AddDiffs(&difference)
	return difference, nil
}

// removable refuses to remove what another resource manages or more than can be kept, or to reach into a mount.
func (p provider) removable(dir *manifest.Directory) error {
	if other := p.Occupant(dir.Path); other != nil {
		return fmt.Errorf("cannot remove %s: %s needs it", dir.Path, other.Ref)
	}
	var size int64
	return p.Host.Walk(dir.Path, func(name string, info host.Info) error {
		if size += info.Size; size > resource.KeepLimit {
			return fmt.Errorf("cannot remove %s: it holds more than the %d MiB that can be kept; empty it with purge first", dir.Path, resource.KeepLimit>>20)
		}
		if p.Host.IsMountPoint(name) {
			return fmt.Errorf("cannot remove %s: %s is a mount point", dir.Path, name)
		}
		return nil
	})
}
