package values

import (
	"slices"
	"sort"
	"strings"
)

// anchorLength is how many leading bytes of a pattern make its key.
const anchorLength = 6

type span struct{ start, end int }

// matcher finds many patterns in one pass over a text, with a table that is cheap to build.
type matcher struct {
	short    []string // patterns shorter than an anchor
	anchored map[uint64][]string
	// filter has a bit for the hash of each anchor, which spares most positions the map lookup.
	filter [1 << 10]uint64
}

func newMatcher(patterns []string) *matcher {
	slices.Sort(patterns)
	m := &matcher{anchored: map[uint64][]string{}}
	for _, pattern := range slices.Compact(patterns) {
		if len(pattern) < anchorLength {
			m.short = append(m.short, pattern)
			continue
		}
		var anchor uint64
		for i := range anchorLength {
			anchor = shift(anchor, pattern[i])
		}
		m.anchored[anchor] = append(m.anchored[anchor], pattern)
		word, bit := filterBit(anchor)
		m.filter[word] |= bit
	}
	return m
}

func shift(anchor uint64, next byte) uint64 {
	return (anchor<<8 | uint64(next)) & (1<<(8*anchorLength) - 1)
}

func filterBit(anchor uint64) (word, bit uint64) {
	hash := anchor * 0x9E3779B97F4A7C15 >> 48
	return hash >> 6, 1 << (hash & 63)
}

// find returns every occurrence of every pattern, overlapping ones too, in no order.
func (m *matcher) find(text string) []span {
	var hits []span
	for _, pattern := range m.short {
		for from := 0; ; from++ {
			at := strings.Index(text[from:], pattern)
			if at < 0 {
				break
			}
			from += at
			hits = append(hits, span{from, from + len(pattern)})
		}
	}
	var anchor uint64
	for i := range len(text) {
		anchor = shift(anchor, text[i])
		start := i + 1 - anchorLength
		if word, bit := filterBit(anchor); m.filter[word]&bit == 0 || start < 0 {
			continue
		}
		for _, pattern := range m.anchored[anchor] {
			if strings.HasPrefix(text[start:], pattern) {
				hits = append(hits, span{start, start + len(pattern)})
			}
		}
	}
	return hits
}

// findWrapped returns the occurrences that line breaks interrupt, as they do in the output of base64.
// It passes over the first margin bytes of each line, and any indentation.
func (m *matcher) findWrapped(text string, margin int) []span {
	if !strings.Contains(text, "\n") {
		return nil
	}
	type line struct{ joined, original int } // where it starts
	var lines []line
	var joined strings.Builder
	joined.Grow(len(text))
	offset := 0
	for content := range strings.Lines(text) {
		unindented := strings.TrimLeft(content[margin:], " \t")
		lines = append(lines, line{joined.Len(), offset + len(content) - len(unindented)})
		joined.WriteString(strings.TrimRight(unindented, "\r\n"))
		offset += len(content)
	}
	original := func(at int) int {
		within := lines[sort.Search(len(lines), func(i int) bool { return lines[i].joined > at })-1]
		return within.original + at - within.joined
	}
	var hits []span
	for _, hit := range m.find(joined.String()) {
		if hit.end-hit.start >= MinSecretLength {
			hits = append(hits, span{original(hit.start), original(hit.end-1) + 1})
		}
	}
	return hits
}
