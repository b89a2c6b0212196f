package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/template"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// declaration is what one layer says of one resource.
type declaration struct {
	id     int
	layer  *layer
	at     Position
	kind   manifest.Type
	fields *manifest.Definition
	// module is the one that it uses, or nil for a resource.
	module   *module
	name     text
	settings []*setting
	// faulty means that a problem has been reported, and that some settings may be missing.
	faulty bool
}

// declaredName is a reference whose name may still hold placeholders.
type declaredName = manifest.Ref

func (d *declaration) key() declaredName { return declaredName{Type: d.kind, Name: d.name.raw} }
func (d *declaration) String() string    { return d.key().String() }

// setting is one field of a declaration.
type setting struct {
	field *schema.Field
	of    *declaration
	at    Position
	shape yaml.Kind
	// items is the scalar, the entries of the list, or the values of the map.
	items []text
	keys  []string
	// nested is set for a field of that kind, whose items are then only the texts with placeholders.
	nested *nested
	// value is what the field's kind made of it, or nil if it has placeholders.
	value any
}

func (s *setting) isPath() bool {
	use := s.field.Use
	return use == schema.SourceFile || use == schema.SourceTree || use == schema.TemplateFile
}

// positionOf finds one of so many values that the setting gives.
func (s *setting) positionOf(i, count int) Position {
	if count == len(s.items) {
		return s.items[i].at
	}
	return s.at
}

// written is the setting as a string, a []string or a map[string]string, with its placeholders in place.
func (s *setting) written() any {
	if s.nested != nil {
		return s.nested.written()
	}
	if s.shape == yaml.ScalarNode {
		return s.items[0].raw
	}
	texts := make([]string, len(s.items))
	for i, item := range s.items {
		texts[i] = item.raw
	}
	return s.shaped(texts)
}

func (s *setting) shaped(texts []string) any {
	if s.shape != yaml.MappingNode {
		return texts
	}
	pairs := make(map[string]string, len(texts))
	for i, key := range s.keys {
		pairs[key] = texts[i]
	}
	return pairs
}

// text is a scalar of a document, or a template file.
type text struct {
	raw string
	// template is nil if there are no placeholders.
	template *template.Template
	at       Position
	// block means that the lines of the text are the lines that follow at.
	block bool
}

func (t text) refs() []template.Ref {
	if t.template == nil {
		return nil
	}
	return t.template.Refs
}

// alias returns the reference of a text that is nothing else, such as "{{ params.env }}".
func (t text) alias() (template.Ref, bool) {
	if refs := t.refs(); len(refs) == 1 && t.template.IsAction() && strings.Trim(t.raw, "{} ") == refs[0].String() {
		return refs[0], true
	}
	return template.Ref{}, false
}

// place finds where in the repository a template's error lies.
func (t text) place(err error) (Position, error) {
	fault, placed := errors.AsType[*template.Error](err)
	switch {
	case !placed:
		return t.at, err
	case t.block:
		return Position{t.at.File, t.at.Line + fault.Line, fault.Column}, fault.Err
	}
	return t.at, fault.Err
}

// pattern puts * for all from the first placeholder to the last.
func (t text) pattern() string {
	before, _, found := strings.Cut(t.raw, "{{")
	if !found {
		return t.raw
	}
	return before + "*" + t.raw[strings.LastIndex(t.raw, "}}")+2:]
}

// decodeResource completes a declaration that has its type.
func (f *documentFile) decodeResource(document *yaml.Node, d *declaration) bool {
	before, name := len(f.problems), yamldoc.Get(document, "name")
	d.at, d.name = f.at(name), f.decodeText(name, "name", template.Facts, template.Secrets)
	if !template.Has(name.Value) {
		var err error
		if d.name.raw, err = manifest.ResourceName(d.kind, name.Value); err != nil {
			f.fail(name, "name %v", err)
		}
	}
	if len(f.problems) > before {
		return false
	}
	for key, value := range yamldoc.Pairs(document) {
		switch {
		case isHeader(key.Value):
		case key.Value == "desired":
			d.settings = slices.Grow(d.settings, len(value.Content)/2)
			for key, value := range yamldoc.Pairs(f.mapping(value, "desired")) {
				f.decodeSetting(d, false, key, value)
			}
		default:
			f.decodeSetting(d, true, key, value)
		}
	}
	d.faulty = len(f.problems) > before
	f.declarations = append(f.declarations, d)
	return true
}

func (f *documentFile) decodeSetting(d *declaration, outer bool, key, value *yaml.Node) {
	field := d.fields.Field(key.Value)
	if field == nil || field.Is(schema.Outer) != outer {
		f.failUnknownField(d, field, outer, key)
		return
	}
	if yamldoc.IsNull(value) {
		if !field.Is(schema.United) {
			f.fail(key, `%s has no value; leave it out, or write "" or [] for an empty one`, key.Value)
		}
		return
	}
	if i := slices.IndexFunc(d.settings, func(s *setting) bool { return s.field.Slot() == field.Slot() }); i >= 0 {
		f.fail(key, "%s and %s both give the content; keep one", d.settings[i].field.Name, field.Name)
		return
	}
	before := len(f.problems)
	s := &setting{field: field, of: d, at: f.at(key), shape: value.Kind}
	f.decodeItems(s, value)
	templated := slices.ContainsFunc(s.items, func(t text) bool { return t.template != nil })
	fits := s.shape == yaml.ScalarNode || s.shape == yaml.SequenceNode && field.Kind.TakesList() || s.shape == yaml.MappingNode && field.Kind.TakesMap()
	// Only the merged whole of a nested field can be judged.
	if len(f.problems) == before && s.nested == nil && (!templated || !fits) {
		var err error
		if s.value, err = field.Kind.Read(s.written()); err != nil {
			f.fail(value, "%s %v", field.Name, err)
		}
	}
	if d.module != nil && s.nested != nil && !templated {
		if _, err := field.Kind.Read(s.written()); err != nil {
			f.fail(value, "%s", d.module.param(field.Name).fault(d.module, err))
		}
	}
	if len(f.problems) == before {
		d.settings = append(d.settings, s)
	}
}

func (f *documentFile) failUnknownField(d *declaration, misplaced *schema.Field, outer bool, key *yaml.Node) {
	var known []string
	where := fmt.Sprintf("the desired state of a %s", d.kind)
	if outer {
		known, where = []string{"desired"}, fmt.Sprintf("a %s", d.kind)
	}
	switch {
	case misplaced != nil && outer:
		f.fail(key, "%s belongs under desired", key.Value)
	case misplaced != nil:
		f.fail(key, "%s belongs beside desired, not under it", key.Value)
	default:
		for _, field := range d.fields.Fields {
			if field.Is(schema.Outer) == outer {
				known = append(known, field.Name)
			}
		}
		if d.module != nil && !outer {
			where += fmt.Sprintf(" (%s)", d.module.at)
		}
		f.failUnknownKey(key, where, known...)
	}
}

func (f *documentFile) decodeItems(s *setting, value *yaml.Node) {
	if s.field.Name == "forEach" && value.Kind == yaml.ScalarNode {
		s.items = []text{{raw: value.Value, at: f.at(value)}}
		return
	}
	name, barred := s.field.Name, barredRoots(s.field)
	if s.field.Kind.Nested != nil {
		s.nested = f.decodeNested(value, name, &s.items, barred...)
		return
	}
	switch value.Kind {
	case yaml.MappingNode:
		for key, item := range yamldoc.Pairs(value) {
			s.keys, s.items = append(s.keys, key.Value), append(s.items, f.decodeText(item, name, barred...))
		}
	case yaml.SequenceNode:
		for _, item := range value.Content {
			s.items = append(s.items, f.decodeText(item, name, barred...))
		}
	default:
		if name == "when" {
			// A block scalar ends in a newline, after which its placeholder would not stand alone.
			trimmed := *value
			trimmed.Value, value = strings.TrimSpace(value.Value), &trimmed
		}
		s.items = []text{f.decodeText(value, name, barred...)}
	}
}

var factsAndSecrets = []string{template.Facts, template.Secrets}

// barredRoots keeps facts, which a machine reports itself, from choosing its secrets, and secrets out
// of the fields that appear in output.
func barredRoots(field *schema.Field) []string {
	switch {
	case field.Use == schema.SecretName || field.Use == schema.TemplateFile:
		return factsAndSecrets
	case field.Use != schema.Literal || field.Name == "runOn" || field.Is(schema.Identity|schema.Outer) && !field.Is(schema.MaySecret):
		return factsAndSecrets[1:]
	}
	return nil
}

func (f *documentFile) decodeText(node *yaml.Node, field string, barred ...string) text {
	t := text{raw: node.Value, at: f.at(node), block: node.Style&yaml.LiteralStyle != 0}
	if node.Kind != yaml.ScalarNode {
		f.fail(node, "each entry of %s must be a single value; quote it if it is text", field)
	}
	if !template.Has(t.raw) {
		return t
	}
	var err error
	if t.template, err = template.Parse(t.raw); err != nil {
		f.problems.addError(t.place(err))
	}
	if i := slices.IndexFunc(t.refs(), func(ref template.Ref) bool { return slices.Contains(barred, sourceOf(ref)) }); i >= 0 {
		f.fail(node, "%s cannot use %s", field, sourceOf(t.refs()[i]))
	}
	return t
}

// sourceOf is the root that a reference reads in the end.
func sourceOf(ref template.Ref) string {
	if ref.NamesSecret {
		return template.Secrets
	}
	return ref.Root
}
