package conffile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

func yamlNotation() notation {
	return notation{text: yamlText, name: yamlText, number: yamlNumber, assign: ": ", comma: ", "}
}

// yamlText leaves out the quotes only where every parser reads text, also between braces.
func yamlText(text string) string {
	if madeOf(text, "_/.-") && !strings.ContainsAny(text[:1], ".-0123456789") && !isDoubtful(text) {
		return text
	}
	return quote(text)
}

// yamlNumber gives a number with an exponent the point and the sign that YAML 1.1 needs.
func yamlNumber(text string) string {
	digits, exponent, has := strings.Cut(strings.ToLower(text), "e")
	if !has {
		return text
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if !strings.ContainsAny(exponent, "+-") {
		exponent = "+" + exponent
	}
	return digits + "e" + exponent
}

func (f *yamlFile) obstacle(trail []*member, e Entry, changing bool) error {
	for depth, m := range trail {
		node := f.nodes[m]
		if node == nil {
			break
		}
		if use := f.aliases[node]; use != nil && changing {
			return errorAt(f.text, m.start, "a change of %s would reach line %d too, through the anchor &%s", e.Key, use.Line, node.Anchor)
		}
		if depth == len(e.Key) {
			break
		}
		if node.Kind == yaml.AliasNode {
			return errorAt(f.text, m.start, "%s lies behind the alias *%s, which others may share", e.Key, node.Value)
		}
		// A mapping's own key hides a merged one whole.
		hidesMore := depth == len(trail)-1 && depth < len(e.Key)-1
		if removes := e.Unset && depth == len(e.Key)-1; hidesMore || removes {
			if merge := mergeOf(node, e.Key[depth], map[*yaml.Node]bool{}); merge != nil {
				return &Error{Line: merge.Line, Cause: e.Key[:depth+1].String() + " comes from this merge key, which others may share"}
			}
		}
	}
	return nil
}

// mergeOf returns the merge key that brings a name into a mapping, or nil.
func mergeOf(mapping *yaml.Node, name string, seen map[*yaml.Node]bool) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if key := mapping.Content[i]; key.Value == "<<" && brings(mapping.Content[i+1], name, seen) {
			return key
		}
	}
	return nil
}

func brings(n *yaml.Node, name string, seen map[*yaml.Node]bool) bool {
	if seen[n] {
		return false
	}
	seen[n] = true
	switch n.Kind {
	case yaml.AliasNode:
		return brings(n.Alias, name, seen)
	case yaml.SequenceNode:
		return slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return brings(item, name, seen) })
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Value == name {
			return true
		}
	}
	return mergeOf(n, name, seen) != nil
}

// step is the indentation of one level, as the file's first nested mapping has it.
func (f *yamlFile) step(root *member) string {
	for i := 0; root.object != nil && i < len(root.object.members); i++ {
		if m := root.object.members[i]; m.object != nil && !m.object.braced && len(m.object.members) > 0 {
			if step := strings.TrimPrefix(indentAt(f.text, m.object.members[0].start), indentAt(f.text, m.start)); step != "" {
				return step
			}
		}
	}
	return "  "
}

// block is what follows the colon of a key in a block mapping. Deeper lines have this indent.
func (f *yamlFile) block(value any, indent, step string) string {
	n, lead := yamlNotation(), newline(f.text)+indent
	switch value := value.(type) {
	case verbatim:
		return string(value)
	case map[string]any: // from nest, so it has one name
		for name, inner := range value {
			return lead + yamlText(name) + ":" + f.block(inner, indent+step, step)
		}
	case []any:
		var items strings.Builder
		for _, item := range value {
			items.WriteString(lead + "- " + n.spell(item))
		}
		if len(value) > 0 {
			return items.String()
		}
	}
	return " " + n.spell(value)
}

// below writes lines under a key whose value is on its own line, so that a comment there stays with the key.
func (f *yamlFile) below(m *member, lines string) string {
	if strings.Contains(m.value.of(f.text), "\n") {
		return replace(f.text, m.value, lines)
	}
	end := lineEnd(f.text, m.end)
	return replace(f.text, span{m.value.start, end}, f.text[m.end:end]+lines)
}

func (f *yamlFile) replace(trail []*member, value any) string {
	m, step := trail[len(trail)-1], f.step(trail[0])
	old := m.value.of(f.text)
	if was, is := value.(verbatim); is {
		return replace(f.text, m.value, string(was))
	}
	// A list keeps the style that it has.
	if node := f.nodes[m]; node.Kind == yaml.SequenceNode && node.Style&yaml.FlowStyle == 0 {
		indent := indentAt(f.text, f.token(m.value.start))
		if node.Anchor != "" || node.Style&yaml.TaggedStyle != 0 {
			indent = indentAt(f.text, m.start) + step
		}
		return replace(f.text, m.value, f.block(value, indent, step))
	}
	gap := old[:skip(old, 0, blanks)]
	if gap == "" || isBlank(old[:nextLine(old, 0)]) {
		gap = " "
	}
	return replace(f.text, m.value, gap+yamlNotation().spell(value))
}

func (f *yamlFile) add(trail []*member, names Key, value any) string {
	m, step, n := trail[len(trail)-1], f.step(trail[0]), yamlNotation()
	line := func(indent string) string {
		return indent + yamlText(names[0]) + ":" + f.block(nest(names[1:], value), indent+step, step)
	}
	switch {
	case m.null && len(trail) == 1:
		return insertLines(f.text, len(f.text), line(""))
	case m.null && trail[len(trail)-2].object.braced:
		return f.replace(trail, nest(names, value))
	case m.null:
		return f.below(m, newline(f.text)+line(indentAt(f.text, m.start)+step))
	case m.object.braced:
		return m.object.addMember(f.text, n.member(names[0], nest(names[1:], value)), n.comma)
	}
	last := m.object.members[len(m.object.members)-1]
	at := pastBlock(f.text, nextLine(f.text, m.end))
	if m.end == len(f.text) && slices.Contains(f.blockEnds, m.end) {
		at = lineStart(f.text, last.start) // a line below would add a newline to its value
	}
	return insertLines(f.text, at, line(indentAt(f.text, last.start)))
}

func (f *yamlFile) remove(trail []*member) (string, error) {
	parent, m := trail[len(trail)-2], trail[len(trail)-1]
	if parent.object.braced {
		return parent.object.dropMember(f.text, m)
	}
	if len(parent.object.members) == 1 && len(trail) > 2 {
		// With no key below it, the mapping would become null.
		return f.empty(parent, " {}"), nil
	}
	text := deleteLines(f.text, m.span)
	if len(text) < m.start && slices.Contains(f.blockEnds, len(text)) {
		text += newline(f.text)
	}
	return text, nil
}

// empty gives a block mapping with one member another value, and keeps the comments above that member.
func (f *yamlFile) empty(m *member, value string) string {
	return replace(deleteLines(f.text, m.object.members[0].span), span{m.value.start, m.value.start}, value)
}
