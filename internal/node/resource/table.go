package resource

import (
	"context"
	"path"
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

// Rewrite is the Difference that gives a table its next text, and keeps a copy of the old one.
// The table is not r's alone, so a link to it is followed and not replaced.
func (e *Env) Rewrite(r *manifest.Resource, path, text string, action protocol.Action, reason string) Difference {
	path, err := e.Host.Resolve(path)
	found := Difference{Action: action, Reason: reason, Apply: func(context.Context) error {
		if err != nil {
			return err
		}
		return e.Edit(r, path, []byte(text), host.Attrs{})
	}}
	if err == nil {
		e.Diff(r, path, manifest.ContentOf([]byte(text)), &found)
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
