package conffile

import (
	"slices"
	"strings"
)

// tomlFile is not a tree, since the keys of one table may lie anywhere in the file.
type tomlFile struct {
	data
	text string
	// tables starts with the top of the file, which has no header.
	tables []*tomlTable
	pairs  []*tomlPair
}

// tomlTable is a header and the lines below it.
type tomlTable struct {
	key     Key
	header  span
	isArray bool
	last    *tomlPair
}

// tomlPair is a key and its value, below a header or inside the inline table of an outer pair.
type tomlPair struct {
	member
	key   Key
	table *tomlTable
	outer *tomlPair
}

// find returns the innermost pair that is the key or holds it, or nil.
func (f *tomlFile) find(e Entry) (found *tomlPair, err error) {
	const severalLines = "%s is a table, which has no one value to change; name its keys"
	for _, t := range f.tables[1:] {
		if t.isArray && e.Key.Within(t.key) {
			return nil, errorAt(f.text, t.header.start, "%s is an array of tables, whose entries have no names", t.key)
		}
		if t.key.Within(e.Key) {
			return nil, errorAt(f.text, t.header.start, severalLines, e.Key)
		}
	}
	for _, p := range f.pairs {
		if e.Key.Within(p.key) {
			found = p
		} else if p.key.Within(e.Key) && (found == nil || len(found.key) < len(e.Key)) {
			return nil, errorAt(f.text, p.start, severalLines, e.Key)
		}
	}
	if found != nil && len(found.key) < len(e.Key) && found.object == nil && !e.Unset {
		return nil, errorAt(f.text, found.start, "%s holds no keys, so %s cannot lie in it", found.key, e.Key)
	}
	return found, nil
}

func (f *tomlFile) table(key Key) *tomlTable {
	if i := slices.IndexFunc(f.tables, func(t *tomlTable) bool { return slices.Equal(t.key, key) }); i >= 0 {
		return f.tables[i]
	}
	return nil
}

func (f *tomlFile) holds(e Entry) (bool, error) {
	_, err := f.find(e)
	return err == nil && f.has(e), err
}

func tomlName(name string) string {
	if madeOf(name, "_-") {
		return name
	}
	return quote(name)
}

func tomlPath(key Key) string {
	names := make([]string, len(key))
	for i, name := range key {
		names[i] = tomlName(name)
	}
	return strings.Join(names, ".")
}

func (f *tomlFile) write(e Entry) (string, error) {
	p, err := f.find(e)
	if err != nil {
		return "", err
	}
	if e.Unset {
		return f.remove(p)
	}
	value := notation{text: quote, name: tomlName, assign: " = ", comma: ", "}.spell(e.Value)
	switch {
	case p == nil:
		return f.add(e.Key, value), nil
	case len(p.key) < len(e.Key):
		return p.object.addMember(f.text, tomlPath(e.Key[len(p.key):])+" = "+value, ", "), nil
	}
	return replace(f.text, p.value, value), nil
}

// add writes a key beside its siblings. A table that dotted keys have made can have no header.
func (f *tomlFile) add(key Key, value string) string {
	parent := key.parent()
	line := func(t *tomlTable) string { return tomlPath(key[len(t.key):]) + " = " + value }
	after := func(p *tomlPair) string {
		return insertLines(f.text, pastBlock(f.text, nextLine(f.text, p.end)), indentAt(f.text, p.start)+line(p.table))
	}
	switch t := f.table(parent); {
	case t == nil:
	case t.last != nil:
		return after(t.last)
	case len(parent) > 0:
		return insertLines(f.text, nextLine(f.text, t.header.end), indentAt(f.text, t.header.start)+line(t))
	case len(f.tables) > 1:
		return insertLines(f.text, aboveHeader(f.text, f.tables[1].header.start), line(t))
	default:
		return insertLines(f.text, len(f.text), line(t))
	}
	for _, p := range slices.Backward(f.pairs) {
		if depth := len(p.table.key); p.outer == nil && depth < len(parent) && p.key.Within(parent) {
			return after(p)
		}
	}
	return appendSection(f.text, "["+tomlPath(parent)+"]", tomlName(key.name())+" = "+value)
}

func (f *tomlFile) remove(p *tomlPair) (string, error) {
	if p.outer != nil {
		return p.outer.object.dropMember(f.text, &p.member)
	}
	return deleteLines(f.text, p.span), nil
}

func (f *tomlFile) origin(key Key) (Origin, error) {
	p, err := f.find(Entry{Key: key})
	switch t := f.table(key.parent()); {
	case err != nil:
		return Origin{}, err
	case p != nil && len(p.key) == len(key):
		return Origin{Places: []Place{{Text: []byte(p.value.of(f.text))}}}, nil
	case p != nil && len(p.object.members) == 0:
		return Origin{Hollow: &Hollow{Depth: len(p.key), Text: []byte(p.value.of(f.text))}}, nil
	case t != nil && t.last == nil:
		return Origin{Hollow: &Hollow{Depth: len(t.key)}}, nil
	}
	return Origin{}, nil
}

func (f *tomlFile) restore(key Key, origin Origin) (string, error) {
	if len(origin.Places) > 0 {
		return f.write(Entry{Key: key, Value: verbatim(origin.Places[0].Text)})
	}
	p, err := f.find(Entry{Key: key, Unset: true})
	if p == nil || len(p.key) < len(key) {
		return f.text, err
	}
	switch t, hollow := p.table, origin.Hollow; {
	case hollow != nil && len(hollow.Text) > 0 && p.outer != nil && len(p.outer.key) == hollow.Depth && len(p.outer.object.members) == 1:
		return replace(f.text, p.outer.value, string(hollow.Text)), nil
	case hollow == nil && t.last == p && len(t.key) > 0 && lineStart(f.text, p.start) == nextLine(f.text, t.header.end):
		// A comment below the key is somebody else's, and may need the header.
		if next := skip(f.text, nextLine(f.text, p.end), jsonSpace); next == len(f.text) || f.text[next] == '[' {
			return deleteSection(f.text, span{t.header.start, p.end}), nil
		}
	}
	return f.remove(p)
}
