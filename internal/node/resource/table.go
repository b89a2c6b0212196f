package resource

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// ReplaceLines edits a table such as fstab: entry takes the place of the first line that matches, or
// else goes last, and other matches are dropped. An empty entry only drops.
func ReplaceLines(text string, matches func(line string) bool, entry string) string {
	var next strings.Builder
	place := func() {
		if entry != "" {
			next.WriteString(entry + "\n")
			entry = ""
		}
	}
	for line := range strings.Lines(text) {
		if matches(line) {
			place()
		} else {
			next.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	place()
	return next.String()
}

// Edit turns the text of a file into its next one. It is called again if the file changes meanwhile.
type Edit func(text string) (string, error)

// maxEdited is the largest file that is edited, since an edit holds it in memory.
const maxEdited = 64 << 20

// ReadText reads a file that is to be edited. path has no links in it.
func (e *Env) ReadText(path string) (host.Version, error) {
	info, err := e.Host.Lstat(path)
	switch {
	case err != nil || !info.Exists():
		return host.Version{}, err
	case !info.IsFile():
		return host.Version{}, InTheWay(path, info)
	case info.Size > maxEdited:
		return host.Version{}, fmt.Errorf("cannot edit %s: it is larger than %d MiB", path, maxEdited>>20)
	}
	data, err := e.Host.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return host.Version{}, nil
	case slices.Contains(data, 0):
		err = fmt.Errorf("cannot edit %s: it has NUL bytes, so it is binary or UTF-16", path)
	case slices.Contains(data, '\r') && !slices.Contains(data, '\n'):
		err = fmt.Errorf("cannot edit %s: its lines end in a carriage return alone", path)
	}
	return host.Version{Exists: true, Data: data}, err
}

// Edited returns a file as it is, and what an edit makes of it. It changes nothing, and fails if the file
// would have to change and cannot do so under all of its names.
func (e *Env) Edited(path string, edit Edit) (old host.Version, next []byte, err error) {
	if old, err = e.ReadText(path); err != nil {
		return old, nil, err
	}
	text, err := edit(string(old.Data))
	if err == nil && text != string(old.Data) {
		err = e.Host.RefuseHardLinks(path, e.State)
	}
	return old, []byte(text), err
}

// Rewrite is the Difference that edits a table, and keeps a copy of the old one.
// The table is not r's alone, so a link to it is followed and not replaced.
func (e *Env) Rewrite(r *manifest.Resource, path string, change func(text string) string, action protocol.Action, reason string) Difference {
	return e.Revise(r, path, func(text string) (string, error) { return change(text), nil }, action, reason)
}

// Revise is Rewrite for an edit that can fail.
func (e *Env) Revise(r *manifest.Resource, path string, edit Edit, action protocol.Action, reason string) Difference {
	path, err := e.Host.Resolve(path)
	found := Difference{Action: action, Reason: reason, Apply: func(context.Context) error {
		if err != nil {
			return err
		}
		return e.Edit(r, path, edit, host.Attrs{})
	}}
	if err == nil {
		if _, next, err := e.Edited(path, edit); err == nil {
			e.Diff(r, path, manifest.ContentOf(next), &found)
		}
	}
	return found
}

// GrantsAccess reports whether the lines of a file are keys or passwords, which pruning never puts back.
func GrantsAccess(name string) bool {
	base, dir := path.Base(name), path.Base(path.Dir(name))
	return strings.HasPrefix(base, "authorized_keys") || strings.HasSuffix(base, "htpasswd") || base == "sudoers" || base == "doas.conf" ||
		dir == "authorized_keys" || dir == "sudoers.d" || dir == "doas.d"
}

// CommonLines is old without the lines that now lacks.
func CommonLines(old, now string) string {
	kept := map[string]bool{}
	for line := range strings.Lines(now) {
		kept[strings.TrimSpace(line)] = true
	}
	return ReplaceLines(old, func(line string) bool { return !kept[strings.TrimSpace(line)] }, "")
}
