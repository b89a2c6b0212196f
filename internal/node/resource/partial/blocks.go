package partial

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// Span is the lines of a Block, marks included, from Start up to but without End. It is empty if there are none.
type Span struct{ Start, End int }

// Find goes only by one mark of each kind, in order. Any guess at other marks could take the user's lines.
func Find(block *manifest.Block, lines []string) (Span, error) {
	var begins, ends []int
	for i, line := range lines {
		switch strings.TrimSpace(line) {
		case block.Begin:
			begins = append(begins, i)
		case block.End:
			ends = append(ends, i)
		}
	}
	var fault string
	switch {
	case len(begins) > 1:
		fault = "lines " + Numbers(begins) + " each begin it"
	case len(ends) > 1:
		fault = "lines " + Numbers(ends) + " each end it"
	case len(begins) > len(ends):
		fault = "line " + Numbers(begins) + " begins it, and none ends it"
	case len(begins) < len(ends):
		fault = "line " + Numbers(ends) + " ends it, and none begins it"
	case begins == nil:
		return Span{}, nil
	case ends[0] < begins[0]:
		fault = "line " + Numbers(ends) + " ends it before line " + Numbers(begins) + " begins it"
	default:
		return Span{begins[0], ends[0] + 1}, nil
	}
	return Span{}, fmt.Errorf("cannot tell which lines of %s are the block: %s; mend its marks", block.Path, fault)
}

// Numbers names lines, by their indexes, without quoting them, as they may be secret.
func Numbers(indexes []int) string {
	const most = 10
	var words []string
	for _, i := range indexes[:min(len(indexes), most)] {
		words = append(words, strconv.Itoa(i+1))
	}
	if len(indexes) > most {
		words = append(words, "…")
	}
	return strings.Join(words, ", ")
}

// Blocks lists those that are to be in a file. path has no links in it.
func Blocks(env *resource.Env, path string) (blocks []*manifest.Resource) {
	for _, r := range env.Manifest.Resources {
		if block, is := r.Desired.(*manifest.Block); is && !block.Absent {
			if resolved, _ := env.Host.Resolve(block.Path); resolved == path { // its own look reports an error
				blocks = append(blocks, r)
			}
		}
	}
	return blocks
}

// spareBlocks refuses an edit of what another resource's Block owns: the two would undo each other in every pass.
func spareBlocks(env *resource.Env, r *manifest.Resource, path, text, next string) error {
	for _, other := range Blocks(env, path) {
		if block := other.Desired.(*manifest.Block); other != r && !slices.Equal(owned(block, text), owned(block, next)) {
			return fmt.Errorf("cannot edit %s: that would change the lines of %s", path, other.Ref)
		}
	}
	return nil
}

// Without is a text less the lines of a Block. Marks that are at fault take nothing out.
func Without(block *manifest.Block, text string) string {
	lines := strings.SplitAfter(strings.TrimPrefix(text, "\ufeff"), "\n")
	span, _ := Find(block, lines) // its own look reports that
	return strings.Join(slices.Delete(lines, span.Start, span.End), "")
}

// owned is a Block's lines without their endings. If its marks are at fault, it is one empty line.
func owned(block *manifest.Block, text string) []string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), "\n")
	span, err := Find(block, lines)
	if err != nil {
		return []string{""}
	}
	return lines[span.Start:span.End]
}
