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
	// omitted means that its instances could not be named, and need not be: its when is false, or its fault is known.
	omitted bool
	cost    cost
}

// instance is one resource with its placeholders filled in, except for secrets.
type instance struct {
	ref  manifest.Ref
	from *merged
	item map[string]any
	// use is set if it uses a module, and is neither absent nor omitted.
	use *use
	// omitted means that its when is false. doubt is set if that, or the when of a use around it, is not known here.
	omitted bool
	doubt   *template.Unknown
	// cost is that of its module's defaults and locals.
	cost cost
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

	// lists names those that it is a member of, and members are its own if it is one.
	lists   []string
	split   sync.Once
	members []*instance

	summarized sync.Once
	summary    string
	digested   sync.Once
	digest     string
}

// sourceFile is a path that files.find returned.
type sourceFile string

// dropped reports whether when or state: absent has taken the resource out of the manifest.
func (in *instance) dropped() bool { return in.omitted || in.from.fields.Drops(in.values) }

func (in *instance) isUse() bool { return in.from.top().module != nil }

func (in *instance) isResource() bool { return !in.isUse() && !in.dropped() }

func (in *instance) prune() *bool { return schema.Optional[bool](in.values, "prune") }

func (m *merged) render(h *host, within *use) *rendering {
	result, scope := &rendering{}, &template.Scope{Data: framed(h, within)}
	m.addInstances(result, h.files, scope)
	if len(result.problems)+len(result.unknown) > 0 && (m.isFaulty() || m.omits(scope.Data, nil)) {
		result = &rendering{omitted: true}
	}
	result.cost.add(costOf(scope))
	return result
}

func (m *merged) addInstances(result *rendering, files *files, scope *template.Scope) {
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
		case err != nil && item != nil && m.omits(scope.Data, item):
			continue
		case err != nil:
			result.problems.addError(m.top().name.place(err))
			return
		}
		named := scope.Secrets > secrets
		in := m.instantiate(files, scope, name, m.when)
		if named {
			in.noteSecretName(&m.top().name)
		}
		result.instances = append(result.instances, in)
		result.cost.add(in.cost)
		if slices.ContainsFunc(in.problems, func(p Problem) bool { return p.pastLimit }) || result.cost.output > maxModuleText || result.cost.steps > maxModuleSteps {
			return
		}
	}
}

func (m *merged) items(scope *template.Scope) ([]map[string]any, error) {
	collection, err := scope.Lookup(m.forEach.forEachRef())
	if scope.Deferred > 0 {
		err = errors.New("it cannot depend on what a secret holds")
	}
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
	secrets, deferred := scope.Secrets, scope.Deferred
	name, err := d.name.template.Render(scope)
	switch {
	case err != nil:
		return "", err
	case (scope.Secrets > secrets || scope.Deferred > deferred) && (m.within != "" || d.module != nil):
		return "", errors.New("the name of a module's use, or of a resource in a module, cannot hold a secret")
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
	// within is the use whose module has the templates, or nil.
	within *use
	// public names what is being filled in, if that may hold no secret.
	public string
}

func newRenderer(in *instance, files *files, scope *template.Scope) renderer {
	data, within := unframed(scope.Data)
	_, revealed := data.(*revealing)
	return renderer{instance: in, files: files, scope: scope, revealed: revealed, within: within}
}

// instantiate decides by when first, unless that is nil.
func (m *merged) instantiate(files *files, scope *template.Scope, name string, when *setting) *instance {
	in := &instance{
		ref: manifest.Ref{Type: m.top().kind, Name: name, Use: m.within}, from: m, item: scope.Item, doubt: m.doubt,
		values: make(schema.Values, len(m.settings)+1),
	}
	r := newRenderer(in, files, scope)
	if m.doubt != nil {
		scope.Unknown = append(scope.Unknown, m.doubt.Key)
	}
	if when != nil {
		r.decide(when)
	}
	if !in.omitted {
		r.setAll()
	}
	r.findConflicts()
	switch used := m.top().module; {
	case in.omitted:
	case used == nil:
		r.check()
		// What may not be there clashes with nothing: two such resources may exclude each other.
		if claims := in.findClaims(); in.doubt == nil {
			in.claims = claims
		}
	case !in.dropped() && !m.isFaulty() && !used.faulty:
		r.bind(used)
	}
	in.unknown = scope.Unknown
	in.computed, scope.Computed = scope.Computed, nil
	return in
}

func (r renderer) setAll() {
	for _, s := range r.from.settings {
		switch {
		case s == r.from.when, r.isUse() && s.nested != nil:
		case r.applies(s):
			unknown, secrets := len(r.scope.Unknown), len(r.secrets)+r.scope.Secrets
			if r.set(s); len(r.secrets)+r.scope.Secrets > secrets {
				r.noteSecret(s.field)
			}
			if r.isUse() && s.field.Name == "state" && len(r.scope.Unknown) > unknown {
				r.addDoubt(s.items[0].template, unknown)
			}
		case s.field.Is(schema.Content) && r.holdsSecret(s):
			// The file that is to be removed may hold it still.
			r.sensitive = true
		}
	}
}

func (r renderer) findConflicts() {
	m := r.from
	for _, pair := range m.rivals {
		if winner, rival := pair[0], pair[1]; r.applies(winner) && (!r.omitted || winner == m.when) {
			r.problems.addConflict(fmt.Sprintf("%s of %s", winner.field.Slot(), m.top()), winner.of.layer, winner.at, rival.of.layer, rival.at)
		}
	}
}

func (m *merged) isFaulty() bool {
	return slices.ContainsFunc(m.declarations, func(d *declaration) bool { return d.faulty })
}

// holdsSecret errs towards yes for a template whose path is not known.
func (r renderer) holdsSecret(s *setting) bool {
	refs := s.items[0].refs()
	if s.field.Use == schema.TemplateFile {
		file, err := r.files.template(s.pathTo(s.items[0].raw))
		if err != nil {
			return true
		}
		refs = file.Refs
	}
	return s.field.Use == schema.SecretName || slices.ContainsFunc(refs, func(ref template.Ref) bool {
		return sourceOf(ref) == template.Secrets || r.within != nil && r.secretsBehind(ref) != nil
	})
}

// hasUnreadContent reports whether the path of its content depends on something unknown.
func (in *instance) hasUnreadContent() bool {
	return slices.ContainsFunc(in.from.settings, func(s *setting) bool {
		_, pending := in.values[s.field.Slot()].(schema.Pending)
		return s.isPath() && s.value == nil && pending
	})
}

// applies reports whether a setting outlasts the state, which is set first.
func (in *instance) applies(s *setting) bool {
	return s.field.Is(schema.Identity|schema.Outer) || !in.values.Absent()
}

func (r renderer) check() {
	m := r.from
	if len(r.problems) > 0 || m.isFaulty() {
		return
	}
	for _, field := range m.fields.Fields {
		if field.Is(schema.Named) && r.values[field.Name] == nil && r.values[namesField] == nil {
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
