// Package file manages regular files.
package file

import (
	"context"
	"fmt"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/validate"
)

// Kind implements File.
func Kind() resource.Kind {
	return resource.Kind{
		Open: resource.Always(func(env *resource.Env) provider { return provider{resource.PosixFiles{Env: env}} }),
	}
}

type provider struct{ resource.PosixFiles }

// write is the Detail of a change that needs new content. Any other change has an Apply.
type write struct {
	content *manifest.Content
	attrs   host.Attrs
	// replaces means that something is there to keep.
	replaces bool
}

func (p provider) Look(ctx context.Context, request resource.Request) (difference resource.Difference, err error) {
	file := request.Desired.(*manifest.File)
	info, err := p.Host.Lstat(file.Path)
	if err != nil || file.Absent && p.MadeWay(file.Path, info) {
		return difference, err
	}
	if info.Exists() && !info.IsFile() && !info.IsLink() {
		return difference, resource.InTheWay(file.Path, info)
	}
	if file.Absent {
		if difference = p.Removal(request.Resource, file.Path, info); info.IsFile() {
			p.Diff(request.Resource, file.Path, nil, &difference)
		}
		return difference, nil
	}
	attrs, ways, err := p.Metadata(ctx, file.Ownership, p.ModeFor(request.Resource, file, info), info)
	if err != nil {
		return difference, err
	}
	content, right := file.Content, info.IsFile()
	if content != nil {
		if right, err = p.Host.Holds(file.Path, info, content); err != nil {
			return difference, err
		}
	}
	switch {
	case right && len(ways) == 0:
		return difference, nil
	case right:
		return resource.Update(ways, func(context.Context) error { return p.Host.SetAttrs(file.Path, attrs) }), nil
	case info.IsFile():
		difference = resource.Update(append([]string{"content of " + file.Path}, ways...), nil)
	case info.IsLink() && content == nil:
		return difference, fmt.Errorf("%w, and no content is declared to replace it", resource.InTheWay(file.Path, info))
	case info.IsLink():
		difference = resource.Update([]string{file.Path + " is a link to " + info.Target}, nil)
	default:
		difference = resource.Create(file.Path, nil)
	}
	if content == nil {
		content = manifest.ContentOf(nil)
	}
	if request.Sensitive || file.Mode != nil && p.Secret(file.Path) { // a Line may be about to add one
		attrs.NewMode = 0o600
	}
	difference.Detail = write{content: content, attrs: attrs, replaces: info.Exists()}
	p.Diff(request.Resource, file.Path, content, &difference)
	return difference, nil
}

// ApplyAll commits the files that need no validator first, since a validator may look for them.
func (p provider) ApplyAll(ctx context.Context, changes []*resource.Change) {
	var plain, validated []*resource.Change
	var files []*manifest.File
	for _, change := range changes {
		switch file := change.Desired.(*manifest.File); {
		case change.Apply != nil:
			change.Err = change.Apply(ctx)
		case file.Validates():
			validated, files = append(validated, change), append(files, file)
		default:
			plain = append(plain, change)
		}
	}
	p.writeAll(ctx, plain, func(*resource.Change, *host.Staged) error { return nil })
	judge := validate.Batch(ctx, p.Env, files)
	p.writeAll(ctx, validated, func(change *resource.Change, staged *host.Staged) error {
		remark, err := judge(change.Desired.(*manifest.File), staged)
		change.Reason += remark
		return err
	})
}

func (p provider) writeAll(ctx context.Context, changes []*resource.Change, check func(*resource.Change, *host.Staged) error) {
	staged := make([]*host.Staged, len(changes))
	resource.Parallel(len(changes), func(i int) {
		change := changes[i]
		if change.Err = context.Cause(ctx); change.Err == nil {
			detail := change.Detail.(write)
			staged[i], change.Err = p.Stage(change.Desired.(*manifest.File).Path, detail.content, detail.attrs)
		}
	})
	var ready []*host.Staged
	for i, change := range changes {
		if change.Err == nil {
			change.Err = check(change, staged[i])
		}
		if change.Err == nil && change.Detail.(write).replaces {
			change.Err = p.Keep(change.Resource, change.Desired.(*manifest.File).Path)
		}
		if change.Err == nil {
			ready = append(ready, staged[i])
			continue
		}
		change.Err = resource.Untouched{Err: change.Err}
		if staged[i] != nil {
			staged[i].Discard()
		}
	}
	_ = p.Host.Commit(ready...) // each file has its own error
	for i, change := range changes {
		if change.Err != nil {
			continue
		}
		if change.Err = staged[i].Err; staged[i].InPlace {
			change.Reason += " (a mount point, so written in place)"
		}
	}
}
