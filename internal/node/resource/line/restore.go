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
	"kedge/internal/node/resource/partial"
	"kedge/internal/protocol"
)

const (
	// aspectLines is the lines that the resource would replace or drop.
	aspectLines = "lines"
	// aspectOpen is the file's last line, if that has no ending.
	aspectOpen = "open"
	// aspectSection is the name of the line's section after a "=", or else one of the marks below. A record
	// that lacks it is of an edit of the whole file.
	aspectSection = "section"
	newSection    = "new"
	unclear       = "unclear"
)

// original is a line as it was, the one before it, and its section.
type original struct {
	Text    host.RawText `json:"text"`
	After   host.RawText `json:"after"`
	Section host.RawText `json:"section,omitempty"`
}

// Observe implements resource.Restorer.
func (p provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	line := r.Desired.(*manifest.Line)
	path, text, err := partial.Read(p.Env, r)
	if err != nil {
		return nil, err
	}
	if line.Replace != nil {
		w, err := newRewriter(p.Env, r)
		if err != nil {
			return nil, err
		}
		return w.observe(path, text), nil
	}
	state := resource.State{}
	at, err := p.place(line, path, text)
	switch {
	case err != nil: // which the look reports
		state[aspectSection] = unclear
	case at.section < 0:
		state[aspectSection] = newSection
	case !at.opensItself():
		state[aspectSection] = "=" + strconv.Quote(at.names[at.section])
	}
	var originals []original
	for _, i := range at.hits {
		if at.isOwn(i) {
			state[manifest.AspectExists] = resource.Flag(true)
		}
		was := original{Text: host.RawText(at.text(i)), Section: host.RawText(at.names[at.in[i]])}
		if i > 0 {
			was.After = host.RawText(at.text(i - 1))
		}
		originals = append(originals, was)
	}
	if open := at.openEnd(); open != "" {
		state[aspectOpen] = open
	}
	if originals != nil {
		encoded, _ := json.Marshal(originals) // it has only texts
		state[aspectLines] = string(encoded)
	}
	return state, nil
}

// Restore implements resource.Restorer. An undo has the whole file as it was, which is more exact.
func (p provider) Restore(_ context.Context, to resource.Restoration) (resource.Difference, error) {
	line := to.Desired.(*manifest.Line)
	if !to.Pruning {
		return resource.Difference{}, nil
	}
	path, text, err := partial.Read(p.Env, to.Resource)
	if err == nil && line.Replace != nil {
		w, err := newRewriter(p.Env, to.Resource)
		if err != nil {
			return resource.Difference{}, err
		}
		return w.prune(to, path, text)
	}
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
	// Without its header, what is left of a section would join the one above, or become global.
	if len(originals) == 0 && !p.Plan && parse(path, text).opensFilledSection(line.Line) {
		if to.Final {
			return resource.Difference{}, resource.Stays("its section holds other lines")
		}
		return resource.Difference{}, resource.Skip("it goes after the lines of its section")
	}
	edit := func(text string) string { return parse(path, text).restored(line, to.Former, originals) }
	if edit(text) == text {
		return resource.Difference{}, nil
	}
	action, reason := protocol.ActionUpdate, "put back the line in "
	if len(originals) == 0 {
		action, reason = protocol.ActionRemove, "remove the line from "
	}
	return p.Rewrite(to.Resource, path, edit, action, reason+line.Path), nil
}

// restored is the text without a Line's edit. It uses the document up.
func (d *document) restored(line *manifest.Line, former resource.State, originals []original) string {
	start, end := 0, len(d.lines)
	if recorded := former[aspectSection]; recorded != "" {
		own := d.find(line, recorded)
		if own < 0 {
			return d.String()
		}
		start, end = own, own
		for start > 0 && d.in[start-1] == d.in[own] {
			start--
		}
		for end < len(d.in) && d.in[end] == d.in[own] {
			end++
		}
		if recorded == unclear {
			originals = slices.DeleteFunc(slices.Clone(originals), func(o original) bool { return string(o.Section) != d.names[d.in[own]] })
		}
	}
	section := putBack(slices.Clone(d.lines[start:end]), line.Line, originals)
	if former[aspectSection] == newSection && len(section) == 1 {
		section = nil // only the header that came with the line is left
	}
	d.lines = slices.Replace(d.lines, start, end, section...)
	d.reopen(former[aspectOpen])
	return d.String()
}

// find returns the index of a Line's own line, among the copies that other sections may have, or -1.
func (d *document) find(line *manifest.Line, recorded string) int {
	var copies []int
	for i := range d.lines {
		if d.text(i) == line.Line && (line.Section == nil || d.isNamed(d.in[i], *line.Section)) {
			copies = append(copies, i)
		}
	}
	for _, i := range copies {
		if line.Section != nil || "="+strconv.Quote(d.names[d.in[i]]) == recorded {
			return i
		}
	}
	if len(copies) == 1 && (d.syntax != sshd || isIndented(line.Line)) {
		return copies[0] // a repair has put it at the end of the file, or a header has come above it
	}
	return -1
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

// succeeds knows a Line whose match has changed, or that has been given a section.
func succeeds(h *host.Host, next, old *manifest.Resource) bool {
	a, b := next.Desired.(*manifest.Line), old.Desired.(*manifest.Line)
	samePlace := a.Path == b.Path && a.Line == b.Line && !a.Absent && (a.Section == nil || b.Section == nil || *a.Section == *b.Section)
	return samePlace && (a.Replace == nil && b.Replace == nil || rewritesAgain(h, a, b))
}
