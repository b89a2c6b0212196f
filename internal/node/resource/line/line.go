// Package line manages single lines in files that otherwise belong to somebody else.
package line

import (
	"bytes"
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Kind implements Line.
func Kind() resource.Kind {
	return resource.Kind{
		Open:     resource.Always(func(env *resource.Env) provider { return provider{resource.PosixFiles{Env: env}} }),
		Succeeds: succeeds,
	}
}

type provider struct{ resource.PosixFiles }

func (p provider) Look(_ context.Context, request resource.Request) (difference resource.Difference, err error) {
	line := request.Desired.(*manifest.Line)
	// The file is somebody else's, and so is the choice to reach it through a link.
	path, err := p.Host.Resolve(line.Path)
	if err != nil {
		return difference, err
	}
	if err := p.Exposure(request.Resource, path); err != nil {
		return difference, err
	}
	edit := func(text string) (string, error) {
		at, err := p.place(line, path, text)
		if err != nil {
			return "", err
		}
		return at.edited(), nil
	}
	old, next, err := p.Edited(path, edit)
	if err != nil || bytes.Equal(next, old.Data) {
		return difference, err
	}
	switch {
	case line.Absent:
		difference.Action, difference.Reason = protocol.ActionRemove, "the line is in "+line.Path
	case old.Exists:
		difference.Action, difference.Reason = protocol.ActionUpdate, "the line differs in "+line.Path
	default:
		difference = resource.Create(line.Path, nil)
	}
	p.Diff(request.Resource, path, manifest.ContentOf(next), &difference)
	difference.Apply = func(context.Context) error {
		var attrs host.Attrs
		if request.Sensitive || p.Secret(path) { // another Line may be about to add one
			attrs.NewMode = 0o600
		}
		return p.Edit(request.Resource, path, edit, attrs)
	}
	return difference, nil
}
