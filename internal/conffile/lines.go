package conffile

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// dialect is a format with one key on each line.
type dialect interface {
	scan(text string) ([]item, error)
	// fold gives a key the spelling in which scan returns it.
	fold(key Key) Key
	// values checks an entry that is no removal, and returns the value of each of its lines.
	values(e Entry) ([]string, error)
	checkKey(key Key) error
	style() style
}

// style is how a dialect writes what is new.
type style struct {
	// separator is empty to follow the file.
	separator string
	// header is nil for a dialect with no sections.
	header func(name string) string
	// indent is that of the first key of a section.
	indent string
	// spell is nil if a value is written as it is. It is given the text that it replaces.
	spell func(value, old string) string
	// caseUnknown means that some programs ignore the case of names, and others do not.
	caseUnknown bool
	// apart says what parts two lines of different scopes. It is empty if the dialect has one scope.
	apart string
}

type itemKind int

const (
	blankItem itemKind = iota
	commentItem
	headerItem
	keyItem
)

// item is a line with its continuations, less the last ending.
type item struct {
	span
	kind itemKind
	// section is empty at the top of the file. A comment has the name that it would set without its mark.
	section, name string
	// separator and value are adjacent. meaning is the value as its program reads it.
	separator, value span
	meaning          any
	// remark is a comment after the value that some programs take for a part of it.
	remark string
	// scope is equal for those lines of a key that are mere repeats of each other.
	scope int
	// obstacle says why the key cannot be managed.
	obstacle string
}

// lines is a document in a dialect.
type lines struct {
	dialect
	text  string
	items []item
}

func parseLines(d dialect, text string) (document, error) {
	items, err := d.scan(text)
	return &lines{d, text, items}, err
}

// linesOf returns the values of an entry's lines.
func linesOf(d dialect, e Entry) ([]string, error) {
	if err := d.checkKey(e.Key); err != nil || e.Unset {
		return nil, err
	}
	return d.values(e)
}

// scalarText is a value in a format that has only text.
func scalarText(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return value, nil
	case Number:
		return string(value), nil
	case bool:
		return strconv.FormatBool(value), nil
	case nil:
		return "", errors.New(`has no value: write "" for an empty one, or list the key in unset`)
	}
	return "", errors.New("must be a single value in this format")
}

// place returns the folded section and name of a key.
func (l *lines) place(key Key) (section, name string) {
	if key = l.fold(key); len(key) > 1 {
		section = key[0]
	}
	return section, key.name()
}

// find returns the indexes of a key's lines.
func (l *lines) find(key Key) (found []int, err error) {
	section, name := l.place(key)
	var similar *item
	for i := range l.items {
		switch it := &l.items[i]; {
		case it.kind != keyItem || it.section != section:
		case it.name == name && it.obstacle != "":
			return nil, errorAt(l.text, it.start, "%s %s", key, it.obstacle)
		case it.name == name && found != nil && it.scope != l.items[found[0]].scope:
			return nil, errorAt(l.text, it.start, "%s stands here and on line %d, %s", key, lineNumber(l.text, l.items[found[0]].start), l.style().apart)
		case it.name == name:
			found = append(found, i)
		case strings.TrimSpace(it.name) == name:
			return nil, errorAt(l.text, it.start, "%s has a no-break space or the like beside it, which programs read differently", key)
		case strings.EqualFold(it.name, name):
			similar = it
		}
	}
	if found != nil || !l.style().caseUnknown {
		return found, nil
	}
	if l.header(section) < 0 {
		if i := slices.IndexFunc(l.items, func(it item) bool { return it.kind == headerItem && strings.EqualFold(it.section, section) }); i >= 0 {
			similar = &l.items[i]
		}
	}
	if similar != nil {
		return nil, errorAt(l.text, similar.start, "%s is spelt here in another case, which may or may not matter; declare it as the file has it", key)
	}
	return nil, nil
}

// header is the index of the last header of a section, or -1.
func (l *lines) header(section string) int {
	for i, it := range slices.Backward(l.items) {
		if section != "" && it.kind == headerItem && it.section == section {
			return i
		}
	}
	return -1
}

// checkOneHeader refuses a new key for a section that stands twice, unless the dialect joins the two.
func (l *lines) checkOneHeader(key Key) error {
	section, _ := l.place(key)
	last := l.header(section)
	for _, it := range l.items[:max(last, 0)] {
		if it.kind == headerItem && it.section == section && it.scope != l.items[last].scope {
			return errorAt(l.text, l.items[last].start, "%s could go into this section or that of line %d", key, lineNumber(l.text, it.start))
		}
	}
	return nil
}

// body is the items between a header, or the top for -1, and the next header.
func (l *lines) body(header int) []item {
	items := l.items[header+1:]
	if end := slices.IndexFunc(items, func(it item) bool { return it.kind == headerItem }); end >= 0 {
		return items[:end]
	}
	return items
}

func (l *lines) holds(e Entry) (bool, error) {
	values, _ := linesOf(l.dialect, e) // it has been checked
	found, err := l.find(e.Key)
	return err == nil && slices.EqualFunc(found, values, func(i int, value string) bool { return l.items[i].meaning == value }), err
}

func (l *lines) rest(key Key) any {
	section, name := l.place(key)
	var others [][4]any
	for _, it := range l.items {
		if it.kind == keyItem && (it.section != section || it.name != name) {
			others = append(others, [4]any{it.section, it.name, it.meaning, it.obstacle != ""})
		}
	}
	return others
}

func (l *lines) spell(value, old string) string {
	if spell := l.style().spell; spell != nil {
		return spell(value, old)
	}
	return value
}

// separator is that of a new line.
func (l *lines) separator() string {
	if given := l.style().separator; given != "" {
		return given
	}
	for _, it := range slices.Backward(l.items) {
		if it.kind == keyItem && it.separator.end > it.separator.start && it.value.end > it.value.start && it.obstacle == "" {
			// More than one space is there to align that line.
			written := it.separator.of(l.text)
			if mark := strings.Trim(written, blanks); strings.HasPrefix(written, mark) {
				return written[:min(len(written), len(mark)+1)]
			} else if len(written) > len(mark)+1 {
				return " " + mark + " "
			}
			return written
		}
	}
	return "="
}

// lead is an item's text up to its value.
func (l *lines) lead(it item) string {
	lead := l.text[it.start:it.value.start]
	if it.separator.start == it.separator.end {
		return lead + l.separator()
	}
	return lead
}

// write gives the key's lines the values in order, and drops or adds lines as needed.
func (l *lines) write(e Entry) (string, error) {
	values, _ := linesOf(l.dialect, e) // it has been checked
	found, err := l.find(e.Key)
	if err != nil {
		return "", err
	}
	if found == nil {
		if err := l.checkOneHeader(e.Key); err != nil {
			return "", err
		}
		return l.add(e.Key, func(indent string) (added []string) {
			for _, value := range values {
				added = append(added, indent+e.Key.name()+l.separator()+l.spell(value, ""))
			}
			return added
		}), nil
	}
	text := l.text
	for k, i := range slices.Backward(found) {
		it := l.items[i]
		if k >= len(values) {
			text = deleteLines(text, it.span)
			continue
		}
		for j := len(values) - 1; k == len(found)-1 && j > k; j-- {
			text = insertLines(text, nextLine(text, it.end), l.lead(it)+l.spell(values[j], ""))
		}
		if it.meaning != values[k] {
			text = replace(text, span{it.start, it.value.end}, l.remarkLine(it)+l.lead(it)+l.spell(values[k], it.value.of(l.text)))
		}
	}
	return text, nil
}

// remarkLine is an item's remark on a line of its own, where every program takes it for a comment.
func (l *lines) remarkLine(it item) string {
	if it.remark == "" {
		return ""
	}
	return indentAt(l.text, it.start) + it.remark + newline(l.text)
}

// add writes the lines of a key that is not there: below its commented-out default, or else last in its section.
func (l *lines) add(key Key, written func(indent string) []string) string {
	section, name := l.place(key)
	header, style := l.header(section), l.style()
	if section != "" && header < 0 {
		return appendSection(l.text, append([]string{style.header(key[0])}, written(style.indent)...)...)
	}
	body, at, indent := l.body(header), len(l.text), ""
	if header >= 0 {
		at, indent = nextLine(l.text, l.items[header].end), indentAt(l.text, l.items[header].start)+style.indent
	} else if len(body) < len(l.items) {
		at = aboveHeader(l.text, l.items[len(body)].start)
	}
	commented := -1
	for _, it := range body {
		if it.kind == keyItem && style.header != nil {
			at, indent = nextLine(l.text, it.end), indentAt(l.text, it.start)
		} else if it.kind == commentItem && it.name == name && !strings.HasSuffix(it.of(l.text), `\`) {
			commented = nextLine(l.text, it.end)
		}
	}
	// Where indentation continues a value, a new line must have that of its neighbours.
	if commented >= 0 && !slices.ContainsFunc(body, func(it item) bool { return it.kind == keyItem && indentAt(l.text, it.start) != indent }) {
		at = commented
	}
	return insertLines(l.text, pastBlock(l.text, at), written(indent)...)
}

func (l *lines) origin(key Key) (origin Origin, err error) {
	found, err := l.find(key)
	for _, i := range found {
		place := Place{Text: []byte(l.items[i].of(l.text))}
		if i > 0 {
			place.After = []byte(l.items[i-1].of(l.text))
		}
		origin.Places = append(origin.Places, place)
	}
	section, _ := l.place(key)
	if header := l.header(section); header >= 0 && !slices.ContainsFunc(l.body(header), func(it item) bool { return it.kind == keyItem }) {
		origin.Hollow = &Hollow{Depth: 1}
	}
	return origin, err
}
