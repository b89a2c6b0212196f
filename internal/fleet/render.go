package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/schema"
	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
)

// maxResources bounds the manifest of one host.
const maxResources = 100_000

// rendering is the instances that a merged resource makes. Hosts share it.
type rendering struct {
	instances []*instance
	// problems and unknown are those of its forEach and its names.
	problems Problems
	unknown  []string
}

// instance is one resource with its placeholders filled in, except for secrets.
type instance struct {
	ref  manifest.Ref
	from *merged
	item map[string]any
	// values holds a sourceFile or a []treeEntry for content that stays in the repository.
	values  schema.Values
	edges   []edge
	claims  []claim
	secrets []string
	// sensitive means that some of values would hold a secret.
	sensitive bool
	unknown   []string
	problems  Problems
}

// sourceFile is a path that files.find returned.
type sourceFile string

// dropped reports whether state: absent has taken the resource out of the manifest.
func (in *instance) dropped() bool {
	return (in.ref.Type == manifest.TypeExec || in.ref.Type == manifest.TypeCheck) && in.values.Absent()
}

func (m *merged) render(h *host) *rendering {
	result, scope := &rendering{}, &template.Scope{Data: h}
	items := []map[string]any{nil}
	if m.forEach != nil {
		var err error
		if items, err = m.items(scope); err != nil {
			result.problems.addError(m.forEach.at, fmt.Errorf("forEach: %w", err))
		}
		result.unknown = scope.Unknown
	}
	for _, item := range items {
		scope.Item, scope.Unknown = item, nil
		name, err := m.name(scope)
		switch {
		case len(scope.Unknown) > 0:
			result.unknown = append(result.unknown, scope.Unknown...)
			continue
		case err != nil:
			result.problems.addError(m.top().name.place(err))
			return result
		}
		in := m.instantiate(h.files, scope, name)
		result.instances = append(result.instances, in)
		if slices.ContainsFunc(in.problems, func(p Problem) bool { return p.pastLimit }) {
			break
		}
	}
	return result
}

func (m *merged) items(scope *template.Scope) ([]map[string]any, error) {
	collection, err := scope.Lookup(m.forEach.forEachRef())
	if err != nil || len(scope.Unknown) > 0 {
		return nil, err
	}
	entries, err := template.Entries(collection)
	if len(entries) > maxResources {
		return nil, fmt.Errorf("it is past the %w of %d resources", template.ErrLimit, maxResources)
	}
	items := make([]map[string]any, len(entries))
	for i, entry := range entries {
		items[i] = map[string]any{"key": entry.Key, "value": entry.Value}
	}
	return items, err
}

func (m *merged) name(scope *template.Scope) (string, error) {
	d := m.top()
	if d.name.template == nil {
		return d.name.raw, nil
	}
	name, err := d.name.template.Render(scope)
	if err != nil {
		return "", err
	}
	if name, err = schema.ResourceName(d.kind, name); err != nil {
		return "", fmt.Errorf("name %w", err)
	}
	return name, nil
}

// renderer makes one instance.
type renderer struct {
	*instance
	files *files
	scope *template.Scope
	// revealed means that the scope's secrets are real.
	revealed bool
}

func (m *merged) instantiate(files *files, scope *template.Scope, name string) *instance {
	in := &instance{ref: manifest.Ref{Type: m.top().kind, Name: name}, from: m, item: scope.Item, values: make(schema.Values, len(m.settings)+1)}
	_, revealed := scope.Data.(*revealing)
	r := renderer{in, files, scope, revealed}
	for _, s := range m.settings {
		if r.applies(s) {
			r.set(s)
		}
	}
	for _, pair := range m.rivals {
		if winner, rival := pair[0], pair[1]; r.applies(winner) {
			in.problems.addConflict(fmt.Sprintf("%s of %s", winner.field.Slot(), m.top()), winner.of.layer, winner.at, rival.of.layer, rival.at)
		}
	}
	r.check()
	in.claims, in.unknown = in.findClaims(), scope.Unknown
	return in
}

// applies reports whether a setting outlasts the state, which is set first.
func (in *instance) applies(s *setting) bool {
	return s.field.Is(schema.Identity|schema.Outer) || !in.values.Absent()
}

func (r renderer) check() {
	m := r.from
	if len(r.problems) > 0 || slices.ContainsFunc(m.declarations, func(d *declaration) bool { return d.faulty }) {
		return
	}
	for _, field := range m.fields.Fields {
		if field.Is(schema.Named) && r.values[field.Name] == nil {
			var err error
			if r.values[field.Name], err = field.Kind.Read(r.ref.Name); err != nil {
				r.problems.addMendable(m.top().at, "name %v; desired.%s can give another", err, field.Name)
			}
		}
	}
	err := m.fields.Check(r.values)
	if fault, ofField := errors.AsType[schema.FieldError](err); ofField {
		r.problems.addMendable(r.position(fault.Slot), "%s %v", r.ref, err)
	} else if err != nil {
		r.problems.addMendable(m.top().at, "%s %v", r.ref, err)
	}
}

// position finds the setting of a slot, or else the resource.
func (in *instance) position(slot string) Position {
	if s := in.from.winner(slot); s != nil {
		return s.at
	}
	return in.from.top().at
}

func (r renderer) set(s *setting) {
	value := s.value
	if value == nil {
		if value = r.read(s); value == nil {
			return
		}
	}
	if name, known := value.(string); known && s.field.Use != schema.Literal {
		if value = r.follow(s, name); value == nil {
			return
		}
	}
	if refs, is := value.([]manifest.Ref); is {
		r.addEdges(s, refs)
	}
	if !s.field.Is(schema.United) && (s.field.Name != "state" || value != "present") {
		r.values[s.field.Slot()] = value
	}
}

// read fills in a setting's placeholders and checks the result. It returns nil after a problem.
func (r renderer) read(s *setting) any {
	unknown, secrets := len(r.scope.Unknown), len(r.secrets)
	written, ok := r.fill(s)
	if !ok {
		return nil
	}
	if r.waits(unknown, secrets) {
		return schema.Pending(fmt.Sprint(written))
	}
	value, err := s.field.Kind.Read(written)
	if err != nil {
		r.problems.add(s.at, "%s %v", s.field.Name, err)
		return nil
	}
	return value
}

// waits reports whether an unknown key or a stand-in for a secret was read since there were so many.
func (r renderer) waits(unknown, secrets int) bool {
	return len(r.scope.Unknown) > unknown || len(r.secrets) > secrets && !r.revealed
}

// fill is written with the placeholders filled in. A placeholder that stands alone may bring a list or a map.
func (r renderer) fill(s *setting) (any, bool) {
	texts := make([]string, 0, len(s.items))
	for _, item := range s.items {
		value, err := r.evaluate(item)
		list, isList := value.([]any)
		object, isMap := value.(map[string]any)
		switch {
		case err != nil:
		case isMap && s.shape == yaml.ScalarNode && s.field.Kind.TakesMap():
			pairs := make(map[string]string, len(object))
			for _, key := range slices.Sorted(maps.Keys(object)) {
				if pairs[key], err = template.Text(object[key]); err != nil {
					break
				}
			}
			if err == nil {
				return pairs, true
			}
		case isList && s.field.Kind.TakesList():
			texts, err = appendTexts(texts, list...)
		default:
			if texts, err = appendTexts(texts, value); err == nil && s.shape == yaml.ScalarNode {
				return texts[0], true
			}
		}
		if err != nil {
			r.problems.addError(item.place(err))
			return nil, false
		}
	}
	return s.shaped(texts), true
}

func appendTexts(texts []string, values ...any) ([]string, error) {
	for _, value := range values {
		text, err := template.Text(value)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

// evaluate notes every secret that the text names, whether or not this host's branches reach it.
func (r renderer) evaluate(t text) (any, error) {
	if t.template == nil {
		return t.raw, nil
	}
	for _, ref := range t.template.Refs {
		if ref.Root != template.Secrets {
			continue
		}
		if err := schema.CheckSecretName(ref.Keys[0]); err != nil {
			return nil, fmt.Errorf("what follows secrets. %w", err)
		}
		r.secrets, r.sensitive = append(r.secrets, ref.Keys[0]), true
	}
	return t.template.Value(r.scope)
}

// follow returns what a path or a secret's name stands for, or nil after a problem.
func (r renderer) follow(s *setting, name string) any {
	var (
		value any
		err   error
	)
	switch s.field.Use {
	case schema.SecretName:
		value, err = r.secret(s, name)
	case schema.TemplateFile:
		return r.renderFile(s, s.pathTo(name))
	default:
		value, err = r.files.source(s, name)
	}
	if err != nil {
		r.problems.addError(s.at, fmt.Errorf("%s %w", s.field.Name, err))
		return nil
	}
	return value
}

// source finds the file or the tree that a setting names.
func (f *files) source(s *setting, relative string) (any, error) {
	if s.field.Use == schema.SourceFile {
		found, err := f.find(s.pathTo(relative), 0)
		return sourceFile(found), err
	}
	found, err := f.find(s.pathTo(relative), fs.ModeDir)
	if err != nil {
		return nil, err
	}
	return f.tree(found)
}

func (r renderer) secret(s *setting, name string) (any, error) {
	r.secrets = append(r.secrets, name)
	isContent := s.field.Is(schema.Content)
	r.sensitive = r.sensitive || isContent
	secret, err := r.scope.Data.Secret(name)
	switch {
	case err != nil || !r.revealed:
		return schema.Pending(secret), err
	case isContent:
		return secret, nil
	}
	return schema.PasswordHash(secret)
}

// templateText reads the template file that a setting names.
func (f *files) templateText(s *setting, name string, problems *Problems) (text, bool) {
	parsed, err := f.template(name)
	file := text{template: parsed, at: Position{File: name, Column: 1}, block: true}
	if _, inFile := errors.AsType[*template.Error](err); inFile {
		problems.addError(file.place(err))
	} else if err != nil {
		problems.add(s.at, "template %v", err)
	}
	return file, err == nil
}

func (r renderer) renderFile(s *setting, name string) any {
	file, ok := r.files.templateText(s, name, &r.problems)
	if !ok {
		return nil
	}
	unknown, secrets := len(r.scope.Unknown), len(r.secrets)
	value, err := r.evaluate(file)
	var content string
	if err == nil {
		content, err = template.Text(value)
	}
	switch {
	case err != nil:
		at, cause := file.place(err)
		at.Line = max(at.Line, 1)
		r.problems.addError(at, cause)
		return nil
	case r.waits(unknown, secrets):
		return schema.Pending(content)
	}
	return content
}
