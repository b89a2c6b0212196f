package conffile

import (
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

func parseTOML(text string) (document, error) {
	f := &tomlFile{text: text, tables: []*tomlTable{{}}}
	var parser unstable.Parser
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		node, table := parser.Expression(), f.tables[len(f.tables)-1]
		if node.Kind == unstable.KeyValue {
			table.last = f.readPair(node, table.key, table, nil)
			continue
		}
		key, at := tomlKey(node)
		f.tables = append(f.tables, &tomlTable{key: key, header: at, isArray: node.Kind == unstable.ArrayTable})
	}
	decoded, valid := f.decode()
	if !valid || parser.Error() != nil {
		return nil, explainTOML(text)
	}
	f.data = meaning(decoded).(map[string]any)
	return f, nil
}

// explainTOML has the library say what is wrong with a text, and where.
func explainTOML(text string) error {
	fault := &Error{Line: 1, Cause: "invalid TOML"}
	if err := toml.Unmarshal([]byte(text), new(map[string]any)); err != nil {
		fault.Cause += ": " + strings.TrimPrefix(err.Error(), "toml: ")
		if place, is := errors.AsType[*toml.DecodeError](err); is {
			fault.Line, _ = place.Position()
		}
	}
	return fault
}

func tomlKey(node *unstable.Node) (key Key, at span) {
	for names := node.Key(); names.Next(); {
		name := names.Node()
		if key == nil {
			at.start = int(name.Raw.Offset)
		}
		key, at.end = append(key, string(name.Data)), int(name.Raw.Offset+name.Raw.Length)
	}
	return key, at
}

func (f *tomlFile) readPair(node *unstable.Node, base Key, table *tomlTable, outer *tomlPair) *tomlPair {
	names, at := tomlKey(node)
	end := int(node.Raw.Offset + node.Raw.Length)
	p := &tomlPair{key: slices.Concat(base, names), table: table, outer: outer}
	p.member = member{name: names.String(), span: span{at.start, end}, value: span{skip(f.text, at.end, blanks+"="), end}}
	f.pairs = append(f.pairs, p)
	if node.Value().Kind == unstable.InlineTable {
		p.object = &object{braced: true, inside: span{p.value.start + 1, end - 1}}
		for inner := node.Value().Children(); inner.Next(); {
			p.object.members = append(p.object.members, &f.readPair(inner.Node(), p.key, table, p).member)
		}
	}
	return p
}

// decode gives what toml.Unmarshal would for the whole text. That compares each key with all before it, which takes
// seconds in a large file, so it gets only the values, as one array.
func (f *tomlFile) decode() (decoded map[string]any, valid bool) {
	pairs := slices.DeleteFunc(slices.Clone(f.pairs), func(p *tomlPair) bool { return p.outer != nil })
	array := []byte("values = [")
	for _, p := range pairs {
		array = append(append(array, p.value.of(f.text)...), ",\n"...)
	}
	var all map[string][]any
	if toml.Unmarshal(append(array, ']'), &all) != nil || len(all["values"]) != len(pairs) {
		return nil, false
	}
	root, next := newTOMLScope(byHeader), 0
	for _, table := range f.tables {
		scope := root.open(table)
		if scope == nil {
			return nil, false
		}
		for ; next < len(pairs) && pairs[next].table == table; next++ {
			if !scope.set(pairs[next].key[len(table.key):], all["values"][next]) {
				return nil, false
			}
		}
	}
	return root.values, true
}

// tomlScope is a decoded table. How it was defined decides what may add to it.
type tomlScope struct {
	defined tomlDefinition
	values  map[string]any
	// inner has the values that are tables and not inline. Of an array of tables, it has the last.
	inner map[string]*tomlScope
}

type tomlDefinition int

const (
	byHeader tomlDefinition = iota
	byLongerHeader
	byArrayHeader
	byDottedKey
)

func newTOMLScope(defined tomlDefinition) *tomlScope {
	return &tomlScope{defined, map[string]any{}, map[string]*tomlScope{}}
}

// child returns the table of a name, and defines it if the name is free. It is nil for any other value.
func (s *tomlScope) child(name string, defined tomlDefinition) *tomlScope {
	if _, taken := s.values[name]; !taken {
		s.inner[name] = newTOMLScope(defined)
		s.values[name] = s.inner[name].values
	}
	return s.inner[name]
}

// open returns the table of a header, or nil if its name is taken.
func (s *tomlScope) open(table *tomlTable) *tomlScope {
	if len(table.key) == 0 {
		return s
	}
	for _, name := range table.key.parent() {
		if s = s.child(name, byLongerHeader); s == nil {
			return nil
		}
	}
	name := table.key.name()
	defined := byLongerHeader
	if table.isArray {
		defined = byArrayHeader
	}
	opened := s.child(name, defined)
	switch {
	case opened == nil || opened.defined != defined:
		return nil
	case table.isArray:
		earlier, _ := s.values[name].([]any)
		opened = newTOMLScope(byArrayHeader)
		s.inner[name], s.values[name] = opened, append(earlier, opened.values)
	default:
		opened.defined = byHeader
	}
	return opened
}

// set reports whether the key was free.
func (s *tomlScope) set(key Key, value any) bool {
	for _, name := range key.parent() {
		if s = s.child(name, byDottedKey); s == nil || s.defined != byDottedKey {
			return false
		}
	}
	_, taken := s.values[key.name()]
	s.values[key.name()] = value
	return !taken
}
