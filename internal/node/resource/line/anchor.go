package line

import (
	"cmp"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
)

// anchored returns the index at which an anchor puts new lines, or -1 if it matches no line that is eligible.
// It does not part a line that goes on after a backslash, unless the last new line goes on too.
func (d *document) anchored(anchor manifest.Anchor, last string, eligible func(i int) bool) (int, error) {
	if anchor == (manifest.Anchor{}) {
		return -1, nil
	}
	matches, err := matcher(cmp.Or(anchor.Before, anchor.After))
	goesOn := func(line string) bool { return strings.HasSuffix(line, `\`) && !isRemark(line) }
	parts := func(at int) bool { return at > 0 && goesOn(d.text(at-1)) && !d.opens(at) && !goesOn(last) }
	at := -1
	for i := 0; err == nil && i < len(d.lines); i++ {
		if !eligible(i) || !matches(d.text(i)) {
			continue
		}
		if anchor.Before != "" {
			for parts(i) {
				i--
			}
			return i, nil
		}
		for i+1 < len(d.lines) && parts(i+1) {
			i++
		}
		at = i + 1
	}
	return at, err
}

// unanchored is what a reason says of new lines whose anchor was not found.
func unanchored(anchor manifest.Anchor) string {
	switch {
	case anchor.Before != "":
		return " (before matches no line, so it goes last)"
	case anchor.After != "":
		return " (after matches no line, so it goes last)"
	}
	return ""
}

// outsideBlocks moves a place for new lines out of the Block that it lies in, to the side that the anchor asks for.
func (d *document) outsideBlocks(env *resource.Env, path string, at int, anchor manifest.Anchor) int {
	for _, r := range partial.Blocks(env, path) {
		span, _ := partial.Find(r.Desired.(*manifest.Block), d.lines) // its own look reports that
		switch {
		case at <= span.Start || at >= span.End:
		case anchor.Before != "":
			return span.Start
		default:
			return span.End
		}
	}
	return at
}
