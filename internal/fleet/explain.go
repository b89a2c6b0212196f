package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// Explanation is how the layers made one resource, or one use of a module.
type Explanation struct {
	// Ref is in its one spelling.
	Ref manifest.Ref
	// Layers names those that declare it, or the outermost use around it, lowest first.
	Layers []string
	// Notes are sentences on whether it is in the manifest, and through which uses.
	Notes  []string
	Fields []Field
}

// Explain gives each field of a resource in the order of its type. For a use, it adds the parameters and the locals.
func (i *Inspection) Explain(ref manifest.Ref) (*Explanation, error) {
	ref, err := i.modules.canonical(ref)
	if err != nil {
		return nil, err
	}
	if name, err := manifest.ResourceName(ref.Type, ref.Name); err == nil {
		ref.Name = name
	}
	at, found := i.graph.index(ref)
	if !found {
		return nil, i.whyMissing(ref)
	}
	in := i.graph.instances[at]
	explanation, outermost := &Explanation{Ref: ref, Notes: i.notes(at), Fields: in.explainSettings()}, in
	for outermost.ref.Use != "" {
		outermost = i.uses[outermost.ref.Use]
	}
	for _, d := range outermost.from.declarations {
		explanation.Layers = append(explanation.Layers, d.layer.name)
	}
	if in.use != nil {
		explanation.Fields = append(explanation.Fields, in.explainModule()...)
	}
	return explanation, nil
}

func (i *Inspection) whyMissing(ref manifest.Ref) error {
	var outer manifest.Ref
	for _, step := range ref.Steps() {
		outer = step.Within(outer)
		if in := i.instance(outer); in != nil && in.omitted {
			return fmt.Errorf("%s has no %s: the when of %s is false", i.Manifest.Host, ref, outer)
		} else if in != nil && in.dropped() {
			return fmt.Errorf("%s has no %s: %s is absent", i.Manifest.Host, ref, outer)
		}
	}
	for _, in := range i.graph.instances {
		if in.ref.Type == ref.Type && in.ref.Use == ref.Use && slices.Contains(in.lists, ref.Name) {
			return fmt.Errorf("%s is a list of names; ask for one of them, such as %s", ref, in.ref)
		}
	}
	for _, m := range i.graph.unlisted {
		if m.mayMake(ref) {
			return fmt.Errorf("%s has no %s here: %s at %s is left out by its when, or depends on something that is not known", i.Manifest.Host, ref, m.top(), m.top().at)
		}
	}
	return fmt.Errorf("%s has no %s%s", i.Manifest.Host, ref, i.graph.hint(ref))
}

func (i *Inspection) notes(at int) (notes []string) {
	in := i.graph.instances[at]
	switch {
	case in.omitted:
		notes = append(notes, "It is left out, and so are the references to it: its when is false.")
	case in.doubt != nil:
		notes = append(notes, fmt.Sprintf("Whether it is left out depends on %s, which is not known here.", in.doubt.Key))
	case in.isUse() && in.dropped():
		notes = append(notes, "It is absent, so what it declared is pruned.")
	}
	for _, list := range in.lists {
		notes = append(notes, fmt.Sprintf("It is one of the names of %s[%s].", in.ref.Type, list))
	}
	for outer := i.uses[in.ref.Use]; outer != nil; outer = i.uses[outer.ref.Use] {
		notes = append(notes, fmt.Sprintf("It comes from %s, at %s.", outer.ref, outer.from.top().at))
	}
	first := i.graph.standsFor(at)
	for _, other := range append([]*instance{i.graph.instances[first]}, i.graph.others(first)...) {
		if other != in {
			notes = append(notes, fmt.Sprintf("It is one with %s.", other.ref))
		}
	}
	return notes
}

func (in *instance) explainSettings() (fields []Field) {
	m := in.from
	settings := slices.DeleteFunc(slices.Clone(m.settings), func(s *setting) bool { return !in.applies(s) })
	slices.SortStableFunc(settings, func(a, b *setting) int {
		return cmp.Or(slices.Index(m.fields.Fields, a.field)-slices.Index(m.fields.Fields, b.field), a.of.layer.id-b.of.layer.id)
	})
	for _, s := range settings {
		field := Field{Origin: in.origin(s, true), Outer: s.field.Is(schema.Outer), Overrode: []Origin{}}
		for _, d := range slices.Backward(m.declarations) {
			for _, other := range d.settings {
				displaced := other.field.Slot() == s.field.Slot() && !s.field.Is(schema.United) || s.field.Name == "state" && !in.applies(other)
				if other != s && displaced {
					field.Overrode = append(field.Overrode, in.origin(other, false))
				}
			}
		}
		if in.use != nil && s.nested != nil {
			if p := in.use.module.param(s.field.Name); !p.Required {
				field.Overrode = append(field.Overrode, Origin{p.Name, p.Default, in.use.module.name, p.fallback.at})
			}
		}
		_, isMap := field.Value.(map[string]any)
		field.Merged = isMap && len(field.Overrode) > 0
		fields = append(fields, field)
	}
	return fields
}

// explainModule lists what a use has from its module: the defaults that it leaves as they are, and the locals.
func (in *instance) explainModule() (fields []Field) {
	m := in.use.module
	add := func(name string, value any, at Position) {
		fields = append(fields, Field{Origin: Origin{name, template.Shown(value), m.name, at}, Overrode: []Origin{}})
	}
	for _, p := range m.params {
		if in.from.winner(p.Name) == nil {
			add(p.Name, in.use.params[p.Name], p.fallback.at)
		}
	}
	for _, l := range m.locals {
		add("locals."+l.name, in.use.locals[l.name], l.at)
	}
	return fields
}

func (in *instance) origin(s *setting, won bool) Origin {
	value := s.value
	if rendered := in.values[s.field.Slot()]; won && rendered != nil && s.field.Use == schema.Literal {
		value = rendered
	}
	if won && in.use != nil && s.nested != nil {
		value = template.Shown(in.use.params[s.field.Name])
	}
	switch typed := value.(type) {
	case nil:
		value = s.written()
	case schema.Pending:
		value = typed.Written
	case manifest.Mode, time.Duration:
		value = fmt.Sprint(typed)
	}
	if s.isPath() {
		value = s.pathTo(value.(string))
	}
	if s.field.Name == "content" && in.isSensitive() {
		value = hidden
	}
	return Origin{s.field.Name, value, s.of.layer.name, s.at}
}
