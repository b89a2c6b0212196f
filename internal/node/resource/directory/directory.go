// Package directory manages directories, the trees that are copied into them, and purging.
package directory

import (
	"context"
	"fmt"
	"path"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// Kind implements Directory.
func Kind() resource.Kind {
	return resource.Kind{
		Open:    resource.Always(func(env *resource.Env) provider { return provider{PosixFiles: resource.PosixFiles{Env: env}} }),
		Targets: targets,
	}
}

func targets(_ *host.Host, r *manifest.Resource) []engine.Target {
	dir := r.Desired.(*manifest.Directory)
	found := []engine.Target{{Path: dir.Path, Entries: dir.Purge || len(dir.Tree) > 0}}
	for _, entry := range dir.Tree {
		if isDirectory(entry) {
			found = append(found, engine.Target{Path: path.Join(dir.Path, entry.Path), Entries: true})
		}
	}
	return found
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
	case dir.Absent:
		return p.Removal(request.Resource, dir.Path, info), p.removable(dir, info)
	}
	attrs, ways, err := p.Metadata(ctx, dir.Ownership, dir.Mode, info)
	if err != nil {
		return resource.Difference{}, err
	}
	work := &contents{Env: p.Env, resource: request.Resource, dir: dir, owners: attrs}
	work.owners.Mode = nil
	if err := work.compare(info.Exists()); err != nil {
		return resource.Difference{}, err
	}
	apply := func(ctx context.Context) error {
		if err := p.Host.Mkdir(dir.Path, attrs); err != nil {
			return err
		}
		return work.apply(ctx)
	}
	difference := resource.Update(append(ways, work.summary()...), apply)
	if !info.Exists() {
		difference = resource.Create(dir.Path, apply)
	}
	work.addDiffs(&difference)
	return difference, nil
}

// removable refuses to remove more than can be kept, unless the directory says purge.
func (p provider) removable(dir *manifest.Directory, top host.Info) error {
	var size int64
	return p.Host.Walk(dir.Path, func(name string, info host.Info) error {
		if size += info.Size; size > resource.KeepLimit && !dir.Purge {
			return fmt.Errorf("cannot remove %s: it holds more than the %d MiB that can be kept; set purge to remove it anyway", dir.Path, resource.KeepLimit>>20)
		}
		if info.IsDir() && info.Device != top.Device {
			return fmt.Errorf("cannot remove %s: %s is a mount point", dir.Path, name)
		}
		return nil
	})
}
