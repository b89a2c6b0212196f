package fleet

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/template"
	"kedge/internal/fleet/yamldoc"
)

// nested is a value of any depth as it is written. Its scalars and keys may hold placeholders.
type nested struct {
	// text is set for a scalar. Its position is that of a map or a list too.
	text
	shape yaml.Kind
	// value is the whole, in JSON's types, if it is no placeholder and holds none.
	value     any
	templated bool
	keys      []text
	// marked has the keys with their origins, for a map that a placeholder gave.
	marked  []any
	entries []*nested
}

// decodeNested also adds each text that has placeholders to texts.
func (f *documentFile) decodeNested(node *yaml.Node, field string, texts *[]text, barred ...string) *nested {
	n := &nested{text: text{at: f.at(node)}, shape: node.Kind}
	decode := func(scalar *yaml.Node, barred ...string) text {
		t := f.decodeText(scalar, field, barred...)
		if t.template != nil {
			n.templated, *texts = true, append(*texts, t)
		}
		return t
	}
	if node.Kind == yaml.ScalarNode {
		n.text = decode(node, barred...)
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			n.keys = append(n.keys, decode(child, append(slices.Clip(barred), template.Secrets)...))
			continue
		}
		entry := f.decodeNested(child, field, texts, barred...)
		n.entries, n.templated = append(n.entries, entry), n.templated || entry.templated
	}
	if !n.templated {
		n.value = n.writtenFrom(node)
	}
	return n
}

func (n *nested) writtenFrom(node *yaml.Node) any {
	if n.shape == yaml.ScalarNode {
		return yamldoc.Value(node)
	}
	return n.assemble()
}

// written is the value with its placeholders in place.
func (n *nested) written() any {
	switch {
	case !n.templated:
		return n.value
	case n.shape == yaml.ScalarNode:
		return n.raw
	}
	return n.assemble()
}

func (n *nested) assemble() any {
	if n.shape == yaml.SequenceNode {
		list := make([]any, len(n.entries))
		for i, entry := range n.entries {
			list[i] = entry.written()
		}
		return list
	}
	object := make(map[string]any, len(n.entries))
	for i, entry := range n.entries {
		object[n.keys[i].raw] = entry.written()
	}
	return object
}

// offer is what one layer has at some place of a nested value.
type offer struct {
	*nested
	// layer is nil for a default or a local, which is nobody's rival.
	layer *layer
	// key is the one that led here, with its origin.
	key any
}

// merger merges nested values as values merge, and fills in only the placeholders that are not overridden.
type merger struct {
	// evaluate fills in the text at a place, and key does that for a key.
	evaluate func(t text, place []string) (any, error)
	key      func(t text) (any, error)
	problems *Problems
	// of names the resource in a conflict.
	of *declaration
}

// merge takes the offers highest first. A null leaves its key out.
func (m *merger) merge(offers []offer, place []string) any {
	top := m.filled(offers[0], place)
	if top.shape != yaml.MappingNode {
		value := m.whole(top, place)
		m.findRivals(top, offers[1:], value, place)
		return value
	}
	if len(top.entries) == 0 && len(offers) == 1 {
		return map[string]any{}
	}
	byKey := make(map[string][]offer, len(top.entries))
	m.addEntries(byKey, top)
	for i, lower := range offers[1:] {
		if lower = m.filled(lower, place); lower.shape != yaml.MappingNode {
			m.findRivals(top, offers[i+1:i+2], byKey, place)
			break
		}
		m.addEntries(byKey, lower)
	}
	object := make(map[string]any, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if value := m.merge(byKey[key], append(slices.Clip(place), key)); value != nil {
			if err := template.Put(object, byKey[key][0].key, value); err != nil {
				m.problems.addError(byKey[key][0].at, err)
			}
		}
	}
	return object
}

// filled replaces a scalar that has placeholders by what they give, which may be a map or a list.
func (m *merger) filled(o offer, place []string) offer {
	if o.template == nil {
		return o
	}
	value, err := m.evaluate(o.text, place)
	if err != nil {
		m.problems.addError(o.place(err))
	}
	o.nested = given(value, o.at)
	return o
}

// given makes a value that needs no filling in.
func given(value any, at Position) *nested {
	n := &nested{text: text{at: at}, shape: yaml.ScalarNode, value: value}
	if _, is := value.(map[string]any); is {
		n.shape = yaml.MappingNode
		entries, _ := template.Entries(value)
		for _, entry := range entries {
			key, _ := template.Text(entry.Key)
			n.keys, n.marked, n.entries = append(n.keys, text{raw: key, at: at}), append(n.marked, entry.Key), append(n.entries, given(entry.Value, at))
		}
	}
	return n
}

func (m *merger) whole(o offer, place []string) any {
	if !o.templated {
		return o.value
	}
	list := make([]any, len(o.entries))
	for i, entry := range o.entries {
		list[i] = m.merge([]offer{{nested: entry, layer: o.layer}}, append(slices.Clip(place), strconv.Itoa(i)))
	}
	return list
}

func (m *merger) addEntries(byKey map[string][]offer, o offer) {
	for i, written := range o.keys {
		var (
			marked any = written.raw
			err    error
		)
		if o.marked != nil {
			marked = o.marked[i]
		} else if written.template != nil {
			marked, err = m.key(written)
		}
		key, notText := template.Text(marked)
		if err = cmp.Or(err, notText); err != nil {
			m.problems.addError(written.place(err))
			continue
		}
		if earlier := byKey[key]; len(earlier) > 0 && earlier[len(earlier)-1].layer == o.layer {
			m.problems.add(written.at, "two keys come out the same; the other's value is at %s", earlier[len(earlier)-1].at)
			continue
		}
		byKey[key] = append(byKey[key], offer{o.entries[i], o.layer, marked})
	}
}

func (m *merger) findRivals(top offer, lower []offer, value any, place []string) {
	for _, rival := range lower {
		if rival.layer != nil && rival.layer.precedence == top.layer.precedence && !reflect.DeepEqual(value, m.merge([]offer{rival}, place)) {
			m.problems.addConflict(strings.Join(place, ".")+" of "+m.of.String(), top.layer, top.at, rival.layer, rival.at)
		}
	}
}

// offers lists what the layers give a nested field, highest first.
func (m *merged) offers(s *setting) (offers []offer) {
	for _, other := range m.nested {
		if other.field == s.field {
			offers = append(offers, offer{nested: other.nested, layer: other.of.layer})
		}
	}
	return offers
}

func (r renderer) evaluateKey(t text) (any, error) {
	r.public = "a key"
	return r.evaluate(t)
}

// fillNested is fill for a nested field, and takes in the settings of the lower layers.
func (r renderer) fillNested(s *setting) (any, bool) {
	before := len(r.problems)
	m := merger{
		evaluate: func(t text, _ []string) (any, error) { return r.evaluate(t) },
		key:      r.evaluateKey,
		problems: &r.problems, of: r.from.top(),
	}
	value := m.merge(r.from.offers(s), []string{s.field.Name})
	return value, len(r.problems) == before
}
