// Package line manages single lines in files that otherwise belong to somebody else.
package line

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// maxSize is the largest file that is edited, since an edit holds it in memory.
const maxSize = 64 << 20

const byteOrderMark = "\ufeff"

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
	old, exists, err := p.read(path)
	if err != nil {
		return difference, err
	}
	next, err := edit(old, line)
	if err != nil || next == old {
		return difference, err
	}
	switch {
	case line.Absent:
		difference.Action, difference.Reason = protocol.ActionRemove, "the line is in "+line.Path
	case exists:
		difference.Action, difference.Reason = protocol.ActionUpdate, "the line differs in "+line.Path
	default:
		difference = resource.Create(line.Path, nil)
	}
	p.Diff(request.Resource, path, manifest.ContentOf([]byte(next)), &difference)
	difference.Apply = func(context.Context) error {
		var attrs host.Attrs
		if request.Sensitive {
			attrs.NewMode = 0o600
		}
		return p.Edit(request.Resource, path, []byte(next), attrs)
	}
	return difference, nil
}

func (p provider) read(path string) (text string, exists bool, err error) {
	info, err := p.Host.Lstat(path)
	switch {
	case err != nil || !info.Exists():
		return "", false, err
	case !info.IsFile():
		return "", true, resource.InTheWay(path, info)
	case info.Size > maxSize:
		return "", true, fmt.Errorf("cannot edit %s: it is larger than %d MiB", path, maxSize>>20)
	}
	data, err := p.Host.ReadFile(path)
	if slices.Contains(data, 0) {
		return "", true, fmt.Errorf("cannot edit %s: it has NUL bytes, so it is binary or UTF-16", path)
	}
	if slices.Contains(data, '\r') && !slices.Contains(data, '\n') {
		return "", true, fmt.Errorf("cannot edit %s: its lines end in a carriage return alone", path)
	}
	return string(data), true, err
}

// edit returns text with the line in place of the first match and no other match left, or with
// the line at its end. Line endings and a byte order mark stay as they are.
func edit(text string, line *manifest.Line) (string, error) {
	matches, err := matcher(line)
	if err != nil {
		return "", err
	}
	body := strings.TrimPrefix(text, byteOrderMark)
	var out strings.Builder
	out.WriteString(text[:len(text)-len(body)])
	placed, newline, open := line.Absent, "\n", false
	for whole := range strings.Lines(body) {
		content := withoutEnding(whole)
		ending := whole[len(content):]
		if open = !strings.HasSuffix(ending, "\n"); !open {
			newline = ending
		}
		// A resource that removes what matches names no line, which must not mean the empty ones.
		same := content == line.Line && (line.Line != "" || line.Match == "")
		switch {
		case !same && !matches(content), same && !line.Absent && line.Match == "":
			out.WriteString(whole)
			placed = placed || same
		case !placed:
			out.WriteString(line.Line + ending)
			placed = true
		}
	}
	if !placed {
		if open {
			out.WriteString(newline)
		}
		out.WriteString(line.Line + newline)
	}
	return out.String(), nil
}

func matcher(line *manifest.Line) (func(string) bool, error) {
	if line.Match == "" {
		return func(string) bool { return false }, nil
	}
	pattern, err := regexp.Compile(line.Match)
	if err != nil {
		return nil, fmt.Errorf("cannot read match: %w", err)
	}
	return pattern.MatchString, nil
}

func withoutEnding(line string) string {
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
}
