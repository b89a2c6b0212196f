package conffile

import (
	"slices"
	"strings"
)

func (l *lines) restore(key Key, origin Origin) (string, error) {
	found, err := l.find(key)
	places := origin.Places
	switch {
	case err != nil || found == nil && places == nil:
		return l.text, err
	case found == nil:
		return l.add(key, func(string) (written []string) {
			for _, place := range places {
				written = append(written, string(place.Text))
			}
			return written
		}), nil
	case places == nil && origin.Hollow == nil:
		if whole, is := l.wholeSection(found); is {
			return deleteSection(l.text, whole), nil
		}
	}
	text := l.text
	if len(places) > len(found) {
		text = l.putBack(found[len(found)-1], places[len(found):])
	}
	for k, i := range slices.Backward(found) {
		at := l.items[i].span
		if k >= len(places) {
			text = deleteLines(text, at)
			continue
		}
		was := string(places[k].Text)
		if l.isMovedRemark(i-1, places[k]) {
			at.start = l.items[i-1].start
		}
		text = replace(text, at, was)
	}
	return text, nil
}

// isMovedRemark reports whether an item is the comment that once ended the line below it.
func (l *lines) isMovedRemark(i int, place Place) bool {
	if i < 0 || l.items[i].kind != commentItem {
		return false
	}
	comment := l.items[i].of(l.text)
	return comment != string(place.After) && strings.HasSuffix(strings.TrimRight(string(place.Text), blanks), strings.TrimLeft(comment, blanks))
}

// wholeSection returns the span of a header and some lines, if its section has no others.
func (l *lines) wholeSection(found []int) (span, bool) {
	header, last := found[0]-1, found[len(found)-1]
	if header < 0 || l.items[header].kind != headerItem || l.items[header].section == "" || last-header != len(found) {
		return span{}, false
	}
	others := slices.ContainsFunc(l.body(last), func(it item) bool { return it.kind != blankItem })
	return span{l.items[header].start, l.items[last].end}, !others
}

// putBack writes lines that were dropped after the item at index i. Each goes below the line that it once
// followed, if that is still in the section.
func (l *lines) putBack(i int, places []Place) string {
	section, offsets := l.items[i].section, make([]int, len(places))
	for k, place := range places {
		if step := slices.IndexFunc(l.items[i+1:], func(it item) bool { return it.section == section && it.of(l.text) == string(place.After) }); step >= 0 {
			i += 1 + step
		}
		offsets[k] = l.items[i].end
	}
	text := l.text
	for k, place := range slices.Backward(places) {
		text = insertLines(text, nextLine(text, offsets[k]), string(place.Text))
	}
	return text
}
