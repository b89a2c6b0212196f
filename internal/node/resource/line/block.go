package line

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
	"kedge/internal/protocol"
)

// BlockKind implements Block.
func BlockKind() resource.Kind {
	return resource.Kind{Open: resource.Always(func(env *resource.Env) blocks { return blocks{resource.PosixFiles{Env: env}} })}
}

type blocks struct{ resource.PosixFiles }

func (p blocks) Look(_ context.Context, request resource.Request) (resource.Difference, error) {
	block := request.Desired.(*manifest.Block)
	var reason string
	edit := func(path, text string) (string, error) {
		d := parse(path, text)
		span, err := partial.Find(block, d.lines)
		switch {
		case err != nil:
			return "", err
		case block.Absent:
			reason = "the block is in " + block.Path
			d.lines = slices.Delete(d.lines, span.Start, span.End)
		case span.End > 0:
			reason = "the block differs in " + block.Path
			d.fill(span, block.Lines())
		default:
			reason, err = p.add(block, path, d)
		}
		return d.String(), cmp.Or(err, keepsSections(block, path, text, d.String()))
	}
	return partial.Look(p.Env, request.Resource, edit, func() string { return reason })
}

// add puts a block into a file that lacks it, and says so.
func (p blocks) add(block *manifest.Block, path string, d *document) (reason string, err error) {
	lines := block.Lines()
	reason = "the block is missing from " + block.Path
	at, err := d.anchored(block.Anchor, block.End, func(int) bool { return true })
	if at < 0 {
		at, reason = len(d.lines), reason+unanchored(block.Anchor)
		// At the end of its file, a global setting of sshd would belong to the last Match block.
		if first := slices.IndexFunc(lines, func(line string) bool { return !isRemark(line) }); first >= 0 && len(d.names) > 1 && d.syntax.isGlobal(lines[first]) {
			at = d.end(0)
		}
	}
	d.insert(d.outsideBlocks(p.Env, path, at, block.Anchor), slices.Concat([]string{block.Begin}, lines, []string{block.End})...)
	return reason, err
}

// keepsSections refuses an edit of a block after which a line below it would be in another section. It would
// turn a global setting of sshd into one for a few users, or the other way round.
func keepsSections(block *manifest.Block, path, text, next string) error {
	if next == text {
		return nil
	}
	was, is := parse(path, text), parse(path, next)
	oldSpan, _ := partial.Find(block, was.lines) // the edit has found both to be sound
	newSpan, _ := partial.Find(block, is.lines)
	if !was.hasSectionsBeside(oldSpan) && !is.hasSectionsBeside(newSpan) {
		return nil
	}
	grown, below := len(is.lines)-len(was.lines), oldSpan.End
	if below == 0 {
		below = newSpan.Start
	}
	for i := below; i < len(was.lines); i++ {
		if !isRemark(was.lines[i]) && was.names[was.in[i]] != is.names[is.in[i+grown]] {
			return fmt.Errorf("cannot edit %s: a header in the block decides the section of line %d, which is not the block's", block.Path, i+1)
		}
	}
	return nil
}

// hasSectionsBeside is false for a file in which only a block's own lines look like headers.
func (d *document) hasSectionsBeside(span partial.Span) bool {
	for i := range d.lines {
		if d.opens(i) && (i < span.Start || i >= span.End) {
			return true
		}
	}
	return d.syntax != ini
}

// inside is the lines between a block's marks, without their endings.
func (d *document) inside(span partial.Span) (texts []string) {
	for i := span.Start + 1; i < span.End-1; i++ {
		texts = append(texts, d.text(i))
	}
	return texts
}

// fill replaces the lines between a block's marks.
func (d *document) fill(span partial.Span, texts []string) {
	if !slices.Equal(d.inside(span), texts) {
		d.lines = slices.Delete(d.lines, span.Start+1, span.End-1)
		d.insert(span.Start+1, texts...)
	}
}

// Observe implements resource.Restorer.
func (p blocks) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	path, text, err := partial.Read(p.Env, r)
	if err != nil {
		return nil, err
	}
	d := parse(path, text)
	span, err := partial.Find(r.Desired.(*manifest.Block), d.lines)
	state := resource.State{manifest.AspectExists: resource.Flag(span.End > 0), aspectOpen: d.openEnd()}
	if span.End > 0 {
		state[aspectLines] = strconv.Quote(strings.Join(d.lines[span.Start+1:span.End-1], ""))
	}
	return state, err
}

// Restore implements resource.Restorer. An undo has the whole file as it was, which is more exact.
func (p blocks) Restore(_ context.Context, to resource.Restoration) (resource.Difference, error) {
	block := to.Desired.(*manifest.Block)
	if !to.Pruning {
		return resource.Difference{}, nil
	}
	path, text, err := partial.Read(p.Env, to.Resource)
	if err != nil {
		return resource.Difference{}, err
	}
	if _, err := partial.Find(block, parse(path, text).lines); err != nil {
		return resource.Difference{}, resource.Stays(err.Error())
	}
	edit := func(text string) string { return withoutBlock(block, to.Former, path, text) }
	switch captures := keepsSections(block, path, text, edit(text)); {
	case edit(text) == text:
		return resource.Difference{}, nil
	case captures != nil && !p.Plan && to.Final:
		return resource.Difference{}, resource.Stays(captures.Error())
	case captures != nil && !p.Plan:
		return resource.Difference{}, resource.Skip("it goes after the lines of its section")
	case to.Former.Exists():
		return p.Rewrite(to.Resource, path, edit, protocol.ActionUpdate, "put back the block in "+block.Path), nil
	}
	return p.Rewrite(to.Resource, path, edit, protocol.ActionRemove, "remove the block from "+block.Path), nil
}

// withoutBlock is a text with the block as Kedge first found it.
func withoutBlock(block *manifest.Block, former resource.State, path, text string) string {
	d := parse(path, text)
	span, _ := partial.Find(block, d.lines) // marks that somebody has just broken leave the text as it is
	switch {
	case span.End == 0:
	case former.Exists():
		old, _ := strconv.Unquote(former[aspectLines]) // Observe quoted it
		if resource.GrantsAccess(path) {
			old = resource.CommonLines(old, strings.Join(d.inside(span), "\n"))
		}
		d.lines = slices.Replace(d.lines, span.Start+1, span.End-1, old)
	default:
		d.lines = slices.Delete(d.lines, span.Start, span.End)
		d.reopen(former[aspectOpen])
	}
	return d.String()
}
