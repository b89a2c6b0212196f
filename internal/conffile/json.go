package conffile

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const jsonSpace = " \t\r\n"

// jsonFile reads and writes JSON.
type jsonFile struct {
	text   string
	tokens *jsontext.Decoder
}

func parseJSON(text string) (document, error) {
	// A name that stands twice matters only on the way to a declared key.
	f := jsonFile{text, jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))}
	t := &tree{text: text, writer: f, root: &member{span: span{0, len(text)}, value: span{0, len(text)}, null: true}}
	if isBlank(text) {
		return t, nil
	}
	t.root = &member{}
	value, err := f.read(t.root)
	if err != nil {
		return nil, f.explain(err)
	}
	if _, err := f.tokens.ReadToken(); err == nil {
		return nil, errorAt(text, f.offset(), "invalid JSON: a second value follows the first")
	} else if !errors.Is(err, io.EOF) {
		return nil, f.explain(err)
	}
	if t.root.object == nil {
		return nil, errorAt(text, t.root.value.start, "the file holds no JSON object")
	}
	t.data = value.(map[string]any)
	return t, nil
}

func (f jsonFile) offset() int { return int(f.tokens.InputOffset()) }

// read returns the meaning of the next value, and notes its place in m.
func (f jsonFile) read(m *member) (value any, err error) {
	m.value.start = skip(f.text, f.offset(), jsonSpace+":,")
	token, err := f.tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		value, err = f.readObject(m)
	case '[':
		value, err = f.readArray()
	case '"':
		value = token.String()
	case '0':
		value = numeralOf(token.String())
	case 'n':
		m.null = true
	default:
		value = token.Bool()
	}
	m.end, m.value.end = f.offset(), f.offset()
	return value, err
}

func (f jsonFile) readObject(m *member) (any, error) {
	table := map[string]any{}
	m.object = &object{braced: true, inside: span{start: f.offset()}}
	for {
		start := skip(f.text, f.offset(), jsonSpace+",")
		token, err := f.tokens.ReadToken()
		if err != nil || token.Kind() == '}' {
			m.object.inside.end = f.offset() - 1
			return table, err
		}
		inner := &member{span: span{start: start}, name: token.String()}
		if table[inner.name], err = f.read(inner); err != nil {
			return nil, err
		}
		m.object.members = append(m.object.members, inner)
	}
}

func (f jsonFile) readArray() (any, error) {
	list := []any{}
	for f.tokens.PeekKind() != ']' {
		item, err := f.read(&member{})
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	_, err := f.tokens.ReadToken()
	return list, err
}

func (f jsonFile) explain(err error) error {
	offset := len(strings.TrimRight(f.text, jsonSpace))
	if fault, is := errors.AsType[*jsontext.SyntacticError](err); is {
		offset, err = min(int(fault.ByteOffset), offset), fault.Err
	}
	switch rest := strings.TrimLeft(f.text[offset:], jsonSpace+","); {
	case strings.IndexAny(rest, "/#") == 0:
		return errorAt(f.text, len(f.text)-len(rest), "invalid JSON: it has a comment")
	case strings.IndexAny(rest, "]}") == 0 && f.text[offset] == ',':
		return errorAt(f.text, offset, "invalid JSON: a comma follows the last item")
	}
	return errorAt(f.text, offset, "invalid JSON: %v", err)
}

func (jsonFile) obstacle([]*member, Entry, bool) error { return nil }

// notation follows the layout of the innermost object of a trail that has members.
func (f jsonFile) notation(trail []*member) notation {
	n := notation{text: quote, name: quote, assign: ": ", comma: ", ", step: "  ", newline: newline(f.text)}
	for _, m := range trail {
		if m.object == nil || len(m.object.members) == 0 {
			break
		}
		last := m.object.members[len(m.object.members)-1]
		if f.text[last.value.start-1] == ':' {
			n.assign, n.comma = ":", ","
		}
		if n.step = ""; m.object.isTall(f.text) {
			n.step = cmp.Or(strings.TrimPrefix(indentAt(f.text, last.start), indentAt(f.text, m.value.start)), "  ")
		}
	}
	return n
}

func (f jsonFile) replace(trail []*member, value any) string {
	m, n := trail[len(trail)-1], f.notation(trail[:len(trail)-1])
	n.indent = indentAt(f.text, m.value.start)
	return replace(f.text, m.value, n.spell(value))
}

func (f jsonFile) add(trail []*member, names Key, value any) string {
	m, n := trail[len(trail)-1], f.notation(trail)
	switch {
	case m.null && len(trail) == 1:
		return n.spell(nest(names, value)) + n.newline
	case m.null || len(m.object.members) == 0:
		return f.replace(trail, nest(names, value))
	}
	n.indent = indentAt(f.text, m.object.members[len(m.object.members)-1].start)
	return m.object.addMember(f.text, n.member(names[0], nest(names[1:], value)), n.comma)
}

func (f jsonFile) remove(trail []*member) (string, error) {
	return trail[len(trail)-2].object.dropMember(f.text, trail[len(trail)-1])
}
