// Package symlink manages symbolic links.
package symlink

import (
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// Kind implements Symlink.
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
	link := request.Desired.(*manifest.Symlink)
	info, err := p.Host.Lstat(link.Path)
	if err != nil || link.Absent && p.MadeWay(link.Path, info) {
		return resource.Difference{}, err
	}
	// A file gives way to a link that should be there, but is not the link that should be absent.
	if info.Exists() && !info.IsLink() && (link.Absent || !info.IsFile()) {
		return resource.Difference{}, resource.InTheWay(link.Path, info)
	}
	if link.Absent {
		return p.Removal(request.Resource, link.Path, info), nil
	}
	attrs, ways, err := p.Metadata(ctx, link.Ownership, nil, info)
	if err != nil {
		return resource.Difference{}, err
	}
	apply := func(context.Context) error {
		if info.IsLink() {
			return p.Host.Symlink(link.Path, link.Target, attrs.Or(info))
		}
		if err := p.Keep(request.Resource, link.Path); err != nil {
			return resource.Untouched{Err: err}
		}
		return p.Host.Symlink(link.Path, link.Target, attrs)
	}
	switch {
	case !info.Exists():
		return resource.Create(link.Path, apply), nil
	case info.IsFile():
		ways = []string{link.Path + " is a file"}
	case info.Target != link.Target && request.Sensitive:
		ways = append(ways, "target of "+link.Path)
	case info.Target != link.Target:
		ways = append(ways, "target "+info.Target+" → "+link.Target)
	}
	return resource.Update(ways, apply), nil
}
