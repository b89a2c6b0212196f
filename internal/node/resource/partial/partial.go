// Package partial edits a part of a file whose other parts belong to somebody else.
package partial

import (
	"bytes"
	"context"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/validate"
	"kedge/internal/protocol"
)

// Edit turns the text of a file, which is empty if there is none, into its next one. path has no links in it.
// It is called again for the change, and whenever the file changes meanwhile.
type Edit func(path, text string) (string, error)

// Look is that of a resource whose footprint has manifest.FormEdit. It refuses a secret in a file that all can read.
// Its change waits for other writers, has the footprint's validator judge the result, and keeps a copy.
// reason is asked, after edit, what differs in a file that exists.
func Look(env *resource.Env, r *manifest.Resource, edit Edit, reason func() string) (difference resource.Difference, err error) {
	part := r.Desired.Footprint()
	// The file is somebody else's, and so is the choice to reach it through a link.
	path, err := env.Host.Resolve(part.Path)
	if err != nil {
		return difference, err
	}
	if err := env.Exposure(r, path); err != nil {
		return difference, err
	}
	guarded := func(text string) (string, error) {
		next, err := edit(path, text)
		if err == nil && next != text {
			err = spareBlocks(env, r, path, text, next)
		}
		return next, err
	}
	old, next, err := env.Edited(path, guarded)
	if err != nil || bytes.Equal(next, old.Data) {
		return difference, err
	}
	switch {
	case part.Absent:
		difference.Action, difference.Reason = protocol.ActionRemove, reason()
	case old.Exists:
		difference.Action, difference.Reason = protocol.ActionUpdate, reason()
	default:
		difference = resource.Create(part.Path, nil)
	}
	env.Diff(r, path, manifest.ContentOf(next), &difference)

	var remark string
	difference.LateReason = &remark
	difference.Apply = func(ctx context.Context) error {
		var attrs host.Attrs
		if r.Sensitive || env.Secret(path) { // another resource may be about to add one
			attrs.NewMode = 0o600
		}
		return env.Edit(r, path, func(text string) (string, error) {
			next, err := guarded(text)
			if err == nil && next != text && part.Validation.Validates() {
				remark, err = validate.Text(ctx, env, part.Validation, path, next, attrs)
			}
			return next, err
		}, attrs)
	}
	return difference, nil
}

// Read returns the file of such a resource: its path without links, and its text, which is empty if it is missing.
func Read(env *resource.Env, r *manifest.Resource) (path, text string, err error) {
	if path, err = env.Host.Resolve(r.Desired.Footprint().Path); err != nil {
		return "", "", err
	}
	now, err := env.ReadText(path)
	return path, string(now.Data), err
}
