package fleet

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/schema"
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
	values schema.Values
	edges  []edge
	claims []claim
	// badPath is why every machine would refuse its paths. The machine checks that again, through its links.
	badPath error
	secrets []string
	// sensitive means that some of values would hold a secret.
	sensitive bool
	// secretSlots are those that one flows into, and secretName is the template of the name if one flows into that.
	secretSlots []string
	secretName  *text
	// computed is what helpers have made of secrets.
	computed []string
	// deferred stands, in the digest, for the parts of templates that can only be rendered with their secrets.
	deferred []byte
	// refusals fail the resource on its machine, where problems fail the whole manifest.
	refusals Problems
	unknown  []string
	// undecided are the templates that read something unknown.
	undecided []*template.Template
	problems  Problems

	summarized sync.Once
	summary    string
}

// sourceFile is a path that files.find returned.
type sourceFile string

// dropped reports whether state: absent has taken the resource out of the manifest.
func (in *instance) dropped() bool { return in.from.fields.Drops(in.values) }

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
		secrets := scope.Secrets
		name, err := m.name(scope)
		switch {
		case len(scope.Unknown) > 0:
			result.unknown = append(result.unknown, scope.Unknown...)
			continue
		case err != nil:
			result.problems.addError(m.top().name.place(err))
			return result
		}
		named := scope.Secrets > secrets
		in := m.instantiate(h.files, scope, name)
		if named {
			in.noteSecretName(&m.top().name)
		}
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
	secrets := scope.Secrets
	name, err := d.name.template.Render(scope)
	if err != nil {
		return "", err
	}
	if name, err = manifest.ResourceName(d.kind, name); err != nil {
		return "", fmt.Errorf("name %w", discreet(err, scope.Secrets > secrets))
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
			secrets := len(r.secrets) + scope.Secrets
			if r.set(s); len(r.secrets)+scope.Secrets > secrets {
				in.noteSecret(s.field)
			}
		} else if s.field.Is(schema.Content) && files.holdsSecret(s) {
			// The file that is to be removed may hold it still.
			in.sensitive = true
		}
	}
	for _, pair := range m.rivals {
		if winner, rival := pair[0], pair[1]; r.applies(winner) {
			in.problems.addConflict(fmt.Sprintf("%s of %s", winner.field.Slot(), m.top()), winner.of.layer, winner.at, rival.of.layer, rival.at)
		}
	}
	r.check()
	in.claims, in.unknown = in.findClaims(), scope.Unknown
	in.computed, scope.Computed = scope.Computed, nil
	return in
}

// holdsSecret errs towards yes for a template whose path is not known.
func (f *files) holdsSecret(s *setting) bool {
	refs := s.items[0].refs()
	if s.field.Use == schema.TemplateFile {
		file, err := f.template(s.pathTo(s.items[0].raw))
		if err != nil {
			return true
		}
		refs = file.Refs
	}
	return s.field.Use == schema.SecretName || slices.ContainsFunc(refs, func(ref template.Ref) bool { return ref.Root == template.Secrets })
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
