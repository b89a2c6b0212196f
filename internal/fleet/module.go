package fleet

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/suggest"
	"kedge/internal/fleet/template"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// documentTypes are the types that are neither resources nor modules.
var documentTypes = []string{"Fleet", "Host", "Layer", "Module"}

// module is a type that a Module document defines.
type module struct {
	// layer has its name, its directory and its resources.
	*layer
	description, example string
	distributions        []string
	params               []*param
	// locals has each one after those that it reads.
	locals []*local
	fields *manifest.Definition

	// folder is the directory of the outermost module around it, which its content must not leave.
	folder string
	// inputs is what its defaults, locals and distributions read of a host.
	inputs []template.Ref
	// faulty means that a problem has been reported which would make a use of it unsafe to expand.
	faulty bool

	digested sync.Once
	digest   []byte
}

// local is a value that a module computes for each use.
type local struct {
	name string
	*nested
	texts []text
}

func (m *module) kind() manifest.Type { return manifest.Type(m.name) }

func (m *module) param(name string) *param {
	if i := slices.IndexFunc(m.params, func(p *param) bool { return p.Name == name }); i >= 0 {
		return m.params[i]
	}
	return nil
}

func (m *module) local(name string) *local {
	if i := slices.IndexFunc(m.locals, func(l *local) bool { return l.name == name }); i >= 0 {
		return m.locals[i]
	}
	return nil
}

func (f *documentFile) decodeModule(document, name *yaml.Node) bool {
	_, builtIn := manifest.ParseType(name.Value)
	switch {
	case builtIn || slices.ContainsFunc(documentTypes, func(t string) bool { return strings.EqualFold(t, name.Value) }):
		f.fail(name, "a module cannot be called %s, which is one of Kedge's own types", name.Value)
		return false
	case !manifest.IsTypeName(name.Value):
		f.fail(name, "%q is not the name of a type: use a letter, then letters and digits", name.Value)
		return false
	}
	before := len(f.problems)
	f.onlyKeys(document, "a Module", "description", "params", "locals", "distributions", "example")
	m := &module{layer: &layer{name: name.Value, dir: path.Dir(f.name), at: f.at(name)}}
	m.module = m
	m.description, m.example = f.optionalText(document, "description"), f.optionalText(document, "example")
	f.decodeDistributions(m, yamldoc.Get(document, "distributions"))
	var fields []*schema.Field
	for key, value := range yamldoc.Pairs(f.mapping(yamldoc.Get(document, "params"), "params")) {
		if p := f.decodeParam(m, key, value); p != nil {
			m.params, fields = append(m.params, p), append(fields, p.field())
		}
	}
	m.fields = manifest.UseDefinition(m.description, fields)
	for key, value := range yamldoc.Pairs(f.mapping(yamldoc.Get(document, "locals"), "locals")) {
		l := &local{name: key.Value}
		l.nested = f.decodeNested(value, "a local", &l.texts, template.Item)
		m.locals = append(m.locals, l)
		m.noteInputs(l.texts)
	}
	for _, l := range m.locals {
		m.checkTexts(l.texts, &f.problems)
	}
	f.orderLocals(m)
	m.faulty = len(f.problems) > before
	f.modules = append(f.modules, m)
	return true
}

func (f *documentFile) optionalText(document *yaml.Node, key string) string {
	if node := yamldoc.Get(document, key); node != nil && !yamldoc.IsNull(node) {
		return f.scalar(node, key)
	}
	return ""
}

func (f *documentFile) decodeDistributions(m *module, node *yaml.Node) {
	for _, text := range f.scalars(node, "distributions") {
		words := strings.Fields(strings.ToLower(text))
		if len(words) == 0 || len(words) > 2 {
			f.fail(node, "%q is not a distribution: write facts.os_id, and perhaps a version, as in debian 13", text)
		}
		m.distributions = append(m.distributions, strings.Join(words, " "))
	}
	if m.distributions != nil {
		m.inputs = append(m.inputs, factRef("os_id"), factRef("os_version"))
	}
}

func factRef(key string) template.Ref { return template.Ref{Root: template.Facts, Keys: []string{key}} }

func (m *module) noteInputs(texts []text) {
	for _, t := range texts {
		for _, ref := range t.refs() {
			if ref.Root == template.Host || ref.Root == template.Facts {
				m.inputs = append(m.inputs, ref)
			}
		}
	}
}

func (f *documentFile) orderLocals(m *module) {
	var ordered, trail []*local
	done := map[*local]bool{}
	var visit func(l *local)
	visit = func(l *local) {
		if slices.Contains(trail, l) {
			f.problems.add(l.at, "the local %s depends on itself", l.name)
			return
		}
		if done[l] {
			return
		}
		trail = append(trail, l)
		for _, t := range l.texts {
			for _, ref := range t.refs() {
				if ref.Root == template.Locals && len(ref.Keys) == 0 {
					f.problems.add(t.at, "a local must name the locals that it reads")
				} else if ref.Root == template.Locals && m.local(ref.Keys[0]) != nil {
					visit(m.local(ref.Keys[0]))
				}
			}
		}
		trail, ordered, done[l] = trail[:len(trail)-1], append(ordered, l), true
	}
	if len(m.locals) > maxNames || len(m.params) > maxNames {
		f.problems.add(m.at, "the module is past the limit of %d parameters, or of as many locals", maxNames)
		return
	}
	for _, l := range m.locals {
		visit(l)
	}
	m.locals = ordered
}

// checkTexts reports what texts read that they cannot, in a module or, if m is nil, in a layer.
func (m *module) checkTexts(texts []text, problems *Problems) {
	for _, t := range texts {
		for _, ref := range t.refs() {
			if fault := m.cannotRead(ref); fault != "" {
				// Outside a module, the cause may be that a Module document could not be read.
				*problems = append(*problems, Problem{Position: Position{t.at.File, max(t.at.Line, 1), t.at.Column}, Message: fault, mendable: m == nil})
			}
		}
	}
}

func (m *module) cannotRead(ref template.Ref) string {
	switch ref.Root {
	case template.Values, template.Labels:
		if m != nil {
			return "a module cannot read " + ref.String() + "; make it a parameter"
		}
	case template.Secrets:
		if m != nil {
			return "a module names no secret of its own; take a parameter of type secret, and write secret params.NAME"
		}
	case template.Name, template.Params, template.Locals:
		if m == nil {
			return ref.Root + " exists only in a module"
		}
		if len(ref.Keys) > 0 && ref.Root != template.Name {
			return m.lacks(ref)
		}
	}
	return ""
}

func (m *module) lacks(ref template.Ref) string {
	name, names := ref.Keys[0], map[string]bool{}
	if ref.Root == template.Locals {
		if m.local(name) != nil {
			return ""
		}
		for _, l := range m.locals {
			names[l.name] = true
		}
		return m.name + " has no local " + name + suggest.Hint(name, maps.Keys(names))
	}
	switch p := m.param(name); {
	case p == nil:
		for _, p := range m.params {
			names[p.Name] = true
		}
		return m.name + " has no parameter " + name + suggest.Hint(name, maps.Keys(names))
	case ref.NamesSecret && p.Type != secretType:
		return "secret takes a parameter of type secret, and " + name + " is of type " + p.Type
	}
	return ""
}
