package resource

import (
	"errors"
	"fmt"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// Discreet drops a command's output from its error when it may quote something secret.
func Discreet(err error, secret bool) error {
	if exit, ok := errors.AsType[*host.ExitError](err); ok && secret {
		return fmt.Errorf("it exited with status %d (its output is hidden, as the resource is sensitive)", exit.Code)
	}
	return err
}

// ModeFor is the mode that a File's path must have: the declared one or, if it lays a secret open, one
// that shuts others out.
func (e *Env) ModeFor(r *manifest.Resource, file *manifest.File, info host.Info) *manifest.Mode {
	if file.Mode != nil || file.Content == nil || !r.WritesSecret || !info.IsFile() || !e.Host.WorldReadable(file.Path, info) {
		return file.Mode
	}
	return new(info.Mode & 0o770)
}

// Exposure says why r must not have its secret in a file that is somebody else's, or else is nil.
// Shutting others out of such a file, say /etc/environment, could break the machine. path has no links in it.
func (e *Env) Exposure(r *manifest.Resource, path string) error {
	if !r.WritesSecret || r.Desired.Footprint().Absent {
		return nil
	}
	info, err := e.Host.Lstat(path)
	if err != nil || !info.IsFile() || !e.Host.WorldReadable(path, info) || slices.ContainsFunc(e.Manifest.Resources, func(other *manifest.Resource) bool {
		file, isFile := other.Desired.(*manifest.File)
		if !isFile || file.Mode == nil {
			return false
		}
		resolved, _ := e.Host.Resolve(file.Path)
		return resolved == path
	}) {
		return err
	}
	return fmt.Errorf("it holds a secret, and every user can read %s; declare that file's mode with a File", path)
}
