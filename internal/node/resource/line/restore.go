package line

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

const (
	// aspectLines is the lines that the resource would replace or drop.
	aspectLines = "lines"
	// aspectOpen is the file's last line, if that has no ending.
	aspectOpen = "open"
)

// original is a line as it was, and the one before it.
type original struct {
	Text  host.RawText `json:"text"`
	After host.RawText `json:"after"`
}

func (p provider) lines(line *manifest.Line) (path, mark string, lines []string, err error) {
	if path, err = p.Host.Resolve(line.Path); err != nil {
		return "", "", nil, err
	}
	text, _, err := p.read(path)
	body := strings.TrimPrefix(text, byteOrderMark)
	return path, text[:len(text)-len(body)], slices.Collect(strings.Lines(body)), err
}

// Observe implements resource.Restorer.
func (p provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	line := r.Desired.(*manifest.Line)
	matches, err := matcher(line)
	if err != nil {
		return nil, err
	}
	_, _, lines, err := p.lines(line)
	state := resource.State{}
	var originals []original
	previous := ""
	for _, whole := range lines {
		text := withoutEnding(whole)
		if text == line.Line {
			state[manifest.AspectExists] = resource.Flag(true)
		}
		if text == line.Line || matches(text) {
			originals = append(originals, original{host.RawText(text), host.RawText(previous)})
		}
		if previous = text; text == whole {
			state[aspectOpen] = strconv.Quote(text)
		}
	}
	if originals != nil {
		encoded, _ := json.Marshal(originals) // it has only texts
		state[aspectLines] = string(encoded)
	}
	return state, err
}

// Restore implements resource.Restorer. An undo has the whole file as it was, which is more exact.
func (p provider) Restore(_ context.Context, to resource.Restoration) (resource.Difference, error) {
	line := to.Desired.(*manifest.Line)
	if !to.Pruning {
		return resource.Difference{}, nil
	}
	path, mark, lines, err := p.lines(line)
	var originals []original
	if err == nil && to.Former.Has(aspectLines) {
		err = json.Unmarshal([]byte(to.Former[aspectLines]), &originals)
	}
	if err != nil {
		return resource.Difference{}, err
	}
	if resource.GrantsAccess(path) {
		originals = slices.DeleteFunc(originals, func(o original) bool { return string(o.Text) != line.Line })
	}
	next := putBack(slices.Clone(lines), line.Line, originals)
	if last := len(next) - 1; last >= 0 && strconv.Quote(withoutEnding(next[last])) == to.Former[aspectOpen] {
		next[last] = withoutEnding(next[last])
	}
	if slices.Equal(next, lines) {
		return resource.Difference{}, nil
	}
	action, reason := protocol.ActionUpdate, "put back the line in "
	if len(originals) == 0 {
		action, reason = protocol.ActionRemove, "remove the line from "
	}
	return p.Rewrite(to.Resource, path, mark+strings.Join(next, ""), action, reason+line.Path), nil
}

// putBack gives the place of Kedge's line to the first original. The others go after the lines that
// they followed, if those are still there.
func putBack(lines []string, own string, originals []original) []string {
	is := func(text string) func(string) bool {
		return func(whole string) bool { return withoutEnding(whole) == text }
	}
	at := slices.IndexFunc(lines, is(own))
	if at < 0 {
		return lines
	}
	if len(originals) == 0 {
		return slices.DeleteFunc(lines, is(own))
	}
	ending := cmp.Or(lines[at][len(own):], "\n")
	lines[at] = string(originals[0].Text) + lines[at][len(own):]
	for _, o := range originals[1:] {
		if slices.ContainsFunc(lines[at+1:], is(string(o.Text))) {
			continue
		}
		at += max(slices.IndexFunc(lines[at:], is(string(o.After))), 0)
		if !strings.HasSuffix(lines[at], "\n") {
			lines[at] += ending
		}
		at++
		lines = slices.Insert(lines, at, string(o.Text)+ending)
	}
	return lines
}

// succeeds knows a Line whose match has changed.
func succeeds(_ *host.Host, next, old *manifest.Resource) bool {
	a, b := next.Desired.(*manifest.Line), old.Desired.(*manifest.Line)
	return a.Path == b.Path && a.Line == b.Line && !a.Absent
}
