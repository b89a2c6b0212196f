// Package line manages single lines, and blocks of them, in files that otherwise belong to somebody else.
package line

import (
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
)

// Kind implements Line.
func Kind() resource.Kind {
	return resource.Kind{
		Open:     resource.Always(func(env *resource.Env) provider { return provider{resource.PosixFiles{Env: env}} }),
		Succeeds: succeeds,
	}
}

type provider struct{ resource.PosixFiles }

func (p provider) Look(_ context.Context, request resource.Request) (resource.Difference, error) {
	line := request.Desired.(*manifest.Line)
	if line.Replace != nil {
		w, err := newRewriter(p.Env, request.Resource)
		if err != nil {
			return resource.Difference{}, err
		}
		return w.look(request.Resource)
	}
	var at placement
	edit := func(path, text string) (next string, err error) {
		if at, err = p.place(line, path, text); err != nil {
			return "", err
		}
		return at.edited(), nil
	}
	return partial.Look(p.Env, request.Resource, edit, func() string {
		if line.Absent {
			return "the line is in " + line.Path
		}
		return "the line differs in " + line.Path + at.remark
	})
}
