package line

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
	"kedge/internal/protocol"
)

// rewriter is a Line that has replace.
type rewriter struct {
	*resource.Env
	manifest.Replacement
	line *manifest.Line
}

func newRewriter(env *resource.Env, r *manifest.Resource) (rewriter, error) {
	line := r.Desired.(*manifest.Line)
	replacement, err := line.Replacement()
	return rewriter{env, replacement, line}, err
}

// scope indexes the lines that it may change: those below the header of its section, or else all.
func (w rewriter) scope(d *document) (indexes []int) {
	for i := range d.lines {
		if w.line.Section == nil || d.isNamed(d.in[i], *w.line.Section) && !d.opens(i) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// rewrite returns a text with change made to each line in scope, and the indexes of those that it altered.
func (w rewriter) rewrite(path, text string, change func(string) string) (next string, altered []int) {
	d := parse(path, text)
	for _, i := range w.scope(d) {
		if line := change(d.text(i)); line != d.text(i) {
			d.set(i, line)
			altered = append(altered, i)
		}
	}
	return d.String(), altered
}

func (w rewriter) look(r *manifest.Resource) (resource.Difference, error) {
	var altered []int
	edit := func(path, text string) (next string, err error) {
		if next, altered = w.rewrite(path, text, w.Apply); altered == nil {
			return text, nil
		}
		if _, again := w.rewrite(path, next, w.Apply); again != nil {
			return "", fmt.Errorf("cannot edit %s: replace would change line %s again in every pass; narrow match, so that it leaves its own result alone",
				w.line.Path, partial.Numbers(again))
		}
		return next, nil
	}
	return partial.Look(w.Env, r, edit, func() string { return "replace in line " + partial.Numbers(altered) + " of " + w.line.Path })
}

// observe records, in order, the lines that match and those that already read as these will. That tells them apart later.
func (w rewriter) observe(path, text string) resource.State {
	d, results, state := parse(path, text), map[string]bool{}, resource.State{}
	scope := w.scope(d)
	for _, i := range scope {
		if w.MatchString(d.text(i)) {
			results[w.Apply(d.text(i))] = true
		}
		if w.mayHaveWritten(d.text(i)) {
			state[manifest.AspectExists] = resource.Flag(true)
		}
	}
	var originals []host.RawText
	for _, i := range scope {
		if results[w.Apply(d.text(i))] {
			originals = append(originals, host.RawText(d.text(i)))
		}
	}
	if originals != nil {
		encoded, _ := json.Marshal(originals) // it has only texts
		state[aspectLines] = string(encoded)
	}
	return state
}

func (w rewriter) mayHaveWritten(line string) bool {
	return !slices.ContainsFunc(w.Literals, func(literal string) bool { return !strings.Contains(line, literal) }) && w.Apply(line) == line
}

// prune puts back each recorded line whose result is still in the file.
func (w rewriter) prune(to resource.Restoration, path, text string) (resource.Difference, error) {
	var originals []host.RawText
	if to.Former.Has(aspectLines) {
		if err := json.Unmarshal([]byte(to.Former[aspectLines]), &originals); err != nil {
			return resource.Difference{}, err
		}
	}
	edit := func(text string) string {
		byResult := map[string][]string{}
		for _, original := range originals {
			result := w.Apply(string(original))
			byResult[result] = append(byResult[result], string(original))
		}
		next, _ := w.rewrite(path, text, func(line string) string {
			if waiting := byResult[line]; len(waiting) > 0 {
				byResult[line], line = waiting[1:], waiting[0]
			}
			return line
		})
		return next
	}
	switch {
	case w.lingers(parse(path, edit(text)), originals):
		return resource.Difference{}, resource.Stays("a line that it changed in " + w.line.Path + " has been changed again")
	case edit(text) == text:
		return resource.Difference{}, nil
	case resource.GrantsAccess(path):
		return resource.Difference{}, resource.Stays("what it replaced in " + w.line.Path + " may give access")
	}
	return w.Rewrite(to.Resource, path, edit, protocol.ActionUpdate, "put back what it replaced in "+w.line.Path), nil
}

// lingers reports whether a line that it changed has not come back, while one that is not on record has its new text.
func (w rewriter) lingers(d *document, originals []host.RawText) bool {
	missing := map[string]bool{}
	for _, original := range originals {
		missing[string(original)] = w.Apply(string(original)) != string(original)
	}
	written := false
	for _, i := range w.scope(d) {
		if _, recorded := missing[d.text(i)]; recorded {
			missing[d.text(i)] = false
		} else if w.mayHaveWritten(d.text(i)) {
			written = true
		}
	}
	return written && slices.Contains(slices.Collect(maps.Values(missing)), true)
}

// rewritesAgain reports whether a replace has changed only its new text, and still finds what the old one wrote.
func rewritesAgain(h *host.Host, next, old *manifest.Line) bool {
	if next.Replace == nil || old.Replace == nil || next.Match != old.Match {
		return false
	}
	matches, err := matcher(next.Match)
	text, _ := h.ReadFile(next.Path) // its look reports that
	return err == nil && slices.ContainsFunc(strings.Split(string(text), "\n"), func(line string) bool { return matches(withoutEnding(line)) })
}
