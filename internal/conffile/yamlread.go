package conffile

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const yamlSpace = " \t\r\n"

// yamlFile reads and writes YAML. The parser gives only the start of each node, so the ends are found here.
type yamlFile struct {
	text string
	// lines has the offset of each line, and cursor the last position that was looked up.
	lines  []int
	cursor struct{ line, column, offset int }
	nodes  map[*member]*yaml.Node
	// aliases has a use of each anchored node that has one.
	aliases map[*yaml.Node]*yaml.Node
	// blockEnds are those of the block scalars, whose last newline is part of their value.
	blockEnds []int
}

func parseYAML(text string) (document, error) {
	// Parsers disagree on whether these end a line.
	for i, r := range text {
		if r == '\u0085' || r == '\u2028' || r == '\u2029' || r == '\r' && !strings.HasPrefix(text[i:], "\r\n") {
			return nil, errorAt(text, i, "it has the line break %U, which parsers of YAML read differently", r)
		}
	}
	node, err := loadYAML(text)
	if err != nil {
		return nil, err
	}
	f := &yamlFile{text: text, lines: []int{0}, nodes: map[*member]*yaml.Node{}, aliases: map[*yaml.Node]*yaml.Node{}}
	for line := range strings.Lines(text) {
		f.lines = append(f.lines, f.lines[len(f.lines)-1]+len(line))
	}
	t := &tree{text: text, writer: f, root: &member{null: true}}
	if node == nil || isEmptyYAML(node) {
		return t, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, &Error{Line: node.Line, Cause: "the file holds no YAML mapping"}
	}
	start := f.offset(node)
	t.root = &member{span: span{start, start}, value: span{start, start}}
	t.data = f.read(node, t.root).(map[string]any)
	return t, nil
}

func loadYAML(text string) (root *yaml.Node, err error) {
	// The parser reads YAML 1.2, but refuses a file that says so.
	source := []byte(text)
	if bytes.HasPrefix(source, []byte("%YAML 1.2")) {
		copy(source, "%YAML 1.1")
	}
	loader, err := yaml.NewLoader(bytes.NewReader(source))
	for err == nil {
		var doc yaml.Node
		if err = loader.Load(&doc); err != nil || len(doc.Content) == 0 {
			continue
		}
		if root == nil {
			root = doc.Content[0]
		} else if !isEmptyYAML(doc.Content[0]) {
			return nil, &Error{Line: doc.Line, Cause: "a second YAML document starts here, and a key could be in either"}
		}
	}
	if fault, is := errors.AsType[*yaml.LoadError](err); is {
		line := fault.Mark.Line
		if line == 0 {
			line = lineNumber(text, fault.Mark.Index)
		}
		if lines := strings.Split(text, "\n"); line <= len(lines) && strings.Contains(indentAt(lines[line-1], 0), "\t") {
			return nil, &Error{Line: line, Cause: "invalid YAML: a tab indents this line"}
		}
		return nil, &Error{Line: line, Cause: "invalid YAML: " + fault.Message}
	}
	if !errors.Is(err, io.EOF) {
		return nil, &Error{Line: 1, Cause: "invalid YAML: " + err.Error()}
	}
	return root, nil
}

func isEmptyYAML(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 && n.Anchor == ""
}

// offset goes on from the last position, so that a long line is walked once.
func (f *yamlFile) offset(n *yaml.Node) int {
	at := &f.cursor
	if at.line != n.Line || at.column > n.Column {
		at.line, at.column, at.offset = n.Line, 1, f.lines[min(max(n.Line, 1), len(f.lines))-1]
	}
	for ; at.column < n.Column; at.column++ {
		_, size := utf8.DecodeRuneInString(f.text[at.offset:])
		at.offset += size
	}
	return at.offset
}

// token is the offset of the first thing that is neither space nor a comment.
func (f *yamlFile) token(offset int) int {
	for offset = skip(f.text, offset, yamlSpace); f.isAt(offset, "#"); {
		offset = skip(f.text, nextLine(f.text, offset), yamlSpace)
	}
	return offset
}

func (f *yamlFile) isAt(offset int, set string) bool {
	return offset < len(f.text) && strings.IndexByte(set, f.text[offset]) >= 0
}

// past steps over a mark if that is the next token.
func (f *yamlFile) past(offset int, mark string) int {
	if next := f.token(offset); f.isAt(next, mark) {
		return next + 1
	}
	return offset
}

// read returns the meaning of a node that starts after m.end, and moves that to its end. Aliases are not expanded.
func (f *yamlFile) read(n *yaml.Node, m *member) (value any) {
	f.nodes[m] = n
	for _, has := range []bool{n.Anchor != "", n.Style&yaml.TaggedStyle != 0} {
		if at := f.token(m.end); has && f.isAt(at, "&!") {
			m.end = at + strings.IndexAny(f.text[at:lineEnd(f.text, at)]+" ", blanks+",]}")
		}
	}
	switch n.Kind {
	case yaml.AliasNode:
		f.aliases[n.Alias] = n
		value, m.end = opaque("*"+n.Value), min(f.token(m.end)+1+len(n.Value), len(f.text))
	case yaml.MappingNode:
		value = f.readMapping(n, m)
	case yaml.SequenceNode:
		value = f.readSequence(n, m)
	default:
		value, m.end = scalarMeaning(n), f.scalarEnd(n, m.end)
		m.null = value == nil
	}
	m.value.end = m.end
	return value
}

func (f *yamlFile) readMapping(n *yaml.Node, m *member) any {
	// A pair inside a flow sequence has the style, and no braces.
	table, o := map[string]any{}, &object{braced: n.Style&yaml.FlowStyle != 0 && f.isAt(f.token(m.end), "{")}
	if m.object = o; o.braced {
		m.end = f.past(m.end, "{")
		o.inside.start = m.end
	}
	for pair := range slices.Chunk(n.Content, 2) {
		inner := &member{name: pair[0].Value, span: span{f.token(f.past(m.end, ",")), max(f.offset(pair[0]), m.end)}}
		if f.read(pair[0], inner); pair[0].Kind != yaml.ScalarNode {
			inner.name = "\n" + inner.of(f.text) // which no declared name equals
		}
		inner.end, inner.object, inner.null = f.past(inner.end, ":"), nil, false
		inner.value.start = inner.end
		table[inner.name] = f.read(pair[1], inner)
		o.members, m.end = append(o.members, inner), inner.end
	}
	if o.braced {
		o.inside.end = f.token(f.past(m.end, ","))
		m.end = f.past(o.inside.end, "}")
	}
	return table
}

func (f *yamlFile) readSequence(n *yaml.Node, m *member) any {
	list, mark := []any{}, "-"
	flow := n.Style&yaml.FlowStyle != 0
	if flow {
		m.end, mark = f.past(m.end, "["), ","
	}
	for _, node := range n.Content {
		item := &member{span: span{end: f.past(m.end, mark)}}
		list, m.end = append(list, f.read(node, item)), item.end
	}
	if flow {
		m.end = f.past(f.past(m.end, ","), "]")
	}
	return list
}

// scalarEnd finds the end of a scalar that starts after an offset.
func (f *yamlFile) scalarEnd(n *yaml.Node, offset int) int {
	start := f.token(offset)
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		for i := start + 1; i < len(f.text); i++ {
			switch mark := f.text[start]; {
			case mark == '"' && f.text[i] == '\\', mark == '\'' && strings.HasPrefix(f.text[i:], "''"):
				i++
			case f.text[i] == mark:
				return i + 1
			}
		}
		return len(f.text)
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		end := lineEnd(f.text, f.pastWords(lineEnd(f.text, start), n.Value))
		f.blockEnds = append(f.blockEnds, end)
		return end
	case n.Value == "":
		return offset
	}
	return f.pastWords(start, n.Value)
}

// pastWords steps over a value that has no escapes, and so differs from its text only in spaces.
func (f *yamlFile) pastWords(offset int, value string) int {
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(yamlSpace, r) }) {
		offset = min(skip(f.text, offset, yamlSpace)+len(word), len(f.text))
	}
	return offset
}

// scalarMeaning is opaque where YAML 1.1 and 1.2 disagree, as on yes, 0755, 1e3 and 12:30.
func scalarMeaning(n *yaml.Node) any {
	switch tag, text := n.ShortTag(), n.Value; {
	case tag == "!!str" && (n.Style != 0 || !isDoubtful(text)):
		return text
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(text, "true")
	case (tag == "!!int" || tag == "!!float") && isNumber(text) && yamlNumber(text) == text:
		return numeralOf(text)
	default:
		return opaque(tag + " " + text)
	}
}

// isDoubtful reports whether some parser takes a plain scalar for something other than text.
func isDoubtful(text string) bool {
	return slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null", "="}, strings.ToLower(text)) ||
		strings.Trim(text, "0123456789_:.+-") == "" && strings.Count(text, ".") < 2
}
