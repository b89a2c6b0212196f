package fleet

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/template"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

const (
	// maxNesting bounds how deeply modules use each other.
	maxNesting = 16
	// maxNames bounds the parameters of a module, and its locals.
	maxNames = 1000
)

// catalog is the modules of a repository, by their names in lower case.
type catalog map[string]*module

func (c catalog) find(name string) *module { return c[strings.ToLower(name)] }

func (c catalog) sorted() []*module {
	return slices.SortedFunc(maps.Values(c), func(a, b *module) int { return cmp.Or(cmp.Compare(a.dir, b.dir), cmp.Compare(a.name, b.name)) })
}

// unknownType is the error of a name that is no type, with the nearest that is.
func (c catalog) unknownType(name string, others ...string) error {
	for _, m := range c.sorted() {
		others = append(others, m.name)
	}
	_, err := manifest.FindType(name, others...)
	return err
}

// addModules adds each module's layer to those by directory, and then decodes the uses.
func (r *Repository) addModules(files []*documentFile, byDir map[string]*layer, problems *Problems) {
	r.modules = catalog{}
	for _, file := range files {
		for _, m := range file.modules {
			switch first := byDir[m.dir]; {
			case first != nil && first.module != nil:
				problems.add(m.at, "a second Module in this directory; the first is at %s. Give each a directory of its own", first.at)
			case r.modules.find(m.name) != nil:
				problems.add(m.at, "duplicate module %q; the first is at %s", m.name, r.modules.find(m.name).at)
				byDir[m.dir] = m.layer
			default:
				byDir[m.dir], r.modules[strings.ToLower(m.name)] = m.layer, m
			}
		}
	}
	for _, m := range r.modules {
		m.folder = outermostModule(byDir, m.dir).dir
	}
	broken := slices.ContainsFunc(files, func(file *documentFile) bool { return file.brokenModule })
	for _, file := range files {
		if len(r.modules) > 0 {
			file.checkFolder(outermostModule(byDir, path.Dir(file.name)))
		}
		for _, document := range file.uses {
			// An unknown type is most likely that of the module that could not be read.
			if !broken || r.modules.find(yamldoc.Get(document, "type").Value) != nil {
				file.decodeUse(r.modules, document)
			}
		}
	}
}

func outermostModule(byDir map[string]*layer, dir string) (found *module) {
	for ; ; dir = path.Dir(dir) {
		if layer := byDir[dir]; layer != nil && layer.module != nil {
			found = layer.module
		}
		if dir == "." {
			return found
		}
	}
}

// checkFolder keeps a folder that came from elsewhere from reaching hosts that do not use it.
func (f *documentFile) checkFolder(m *module) {
	if m == nil {
		return
	}
	refuse := func(at Position, what string) {
		f.problems.add(at, "the folder of a module can declare no %s; this is in that of %s (%s)", what, m.name, m.at)
	}
	for _, fleet := range f.fleets {
		refuse(fleet.at, "Fleet")
	}
	for _, host := range f.hosts {
		refuse(host.at, "Host")
	}
	for _, layer := range f.layers {
		refuse(layer.at, "Layer")
	}
}

func (f *documentFile) decodeUse(c catalog, document *yaml.Node) {
	kind := yamldoc.Get(document, "type")
	m := c.find(kind.Value)
	if m == nil {
		f.fail(kind, "%v", c.unknownType(kind.Value, documentTypes...))
	}
	if m == nil || !f.decodeResource(document, &declaration{kind: m.kind(), fields: m.fields, module: m}) {
		f.incomplete = true
	}
}

// checkDeclaration makes the checks that need to know where a declaration lies, and which modules there are.
func (c catalog) checkDeclaration(d *declaration, problems *Problems) {
	before, owner := len(*problems), d.layer.module
	owner.checkTexts([]text{d.name}, problems)
	for _, s := range d.settings {
		owner.checkTexts(s.items, problems)
		refs, _ := s.value.([]manifest.Ref)
		for i, ref := range refs {
			var err error
			if refs[i], err = c.canonical(ref); err != nil {
				problems.addMendable(s.positionOf(i, len(refs)), "%s names an %v", s.field.Name, err)
			}
		}
		switch {
		case s.field.Name == "forEach":
			if fault := owner.cannotRead(s.forEachRef()); fault != "" {
				*problems = append(*problems, Problem{Position: s.at, Message: "forEach: " + fault, mendable: owner == nil})
			}
		case owner != nil && s.field.Use == schema.SecretName && !owner.handsOnSecret(s):
			problems.add(s.at, `a module names no secret of its own: %s must be "{{ params.NAME }}", for a parameter of type secret`, s.field.Name)
		}
	}
	if len(*problems) > before {
		d.faulty, d.settings = true, nil
	}
}

func (m *module) handsOnSecret(s *setting) bool {
	if len(s.items) != 1 {
		return s.written() == ""
	}
	ref, _ := s.items[0].alias()
	return ref.Root == template.Params && len(ref.Keys) == 1 && m.param(ref.Keys[0]) != nil && m.param(ref.Keys[0]).Type == secretType
}

// canonical gives the modules in a reference the letter case of their definitions.
func (c catalog) canonical(ref manifest.Ref) (manifest.Ref, error) {
	if ref.Use == "" && ref.Type.Definition() != nil {
		return ref, nil
	}
	var canonical manifest.Ref
	for _, step := range ref.Steps() {
		if m := c.find(string(step.Type)); m != nil {
			step.Type = m.kind()
		} else if step.Type.Definition() == nil {
			return ref, c.unknownType(string(step.Type))
		}
		canonical = step.Within(canonical)
	}
	return canonical, nil
}

// checkNesting refuses modules that use themselves, whatever their conditions say, or that go too deep.
func (c catalog) checkNesting(problems *Problems) {
	heights := map[*module]int{}
	var trail []*declaration
	var visit func(m *module)
	visit = func(m *module) {
		heights[m] = 0
		height := 1
		for _, d := range m.declarations {
			if d.module == nil {
				continue
			}
			trail = append(trail, d)
			if below, seen := heights[d.module]; !seen {
				visit(d.module)
			} else if below == 0 {
				var steps []string
				for _, use := range trail[slices.IndexFunc(trail, func(use *declaration) bool { return use.layer.module == d.module }):] {
					steps = append(steps, use.layer.name+" uses "+use.String()+" at "+use.at.String())
				}
				problems.add(d.at, "a module cannot use itself: %s", strings.Join(steps, ", "))
				m.faulty = true
			}
			trail, height = trail[:len(trail)-1], max(height, heights[d.module]+1)
		}
		if heights[m] = height; height == maxNesting+1 {
			problems.add(m.at, "%s is past the nesting limit of %d modules", m.name, maxNesting)
			m.faulty = true
		}
	}
	for _, m := range c.sorted() {
		if _, seen := heights[m]; !seen {
			visit(m)
		}
	}
}
