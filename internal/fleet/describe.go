package fleet

import (
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/yamldoc"
)

// Module describes a type that a Module document defines.
type Module struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Dir is the directory of its document, from the top of the file system.
	Dir           string   `json:"dir"`
	Distributions []string `json:"distributions,omitempty"`
	Params        []Param  `json:"params"`
	Example       string   `json:"example,omitempty"`
}

func (c catalog) described() []Module {
	described := []Module{}
	for _, m := range c.sorted() {
		params := make([]Param, len(m.params))
		for i, p := range m.params {
			params[i] = p.Param
		}
		described = append(described, Module{m.name, m.description, m.dir, m.distributions, params, m.example})
	}
	return described
}

// Modules describes the repository's modules, sorted by directory.
func (r *Repository) Modules() []Module { return r.modules.described() }

// ModulesOfFleet is Repository.Modules for a fleet that may have faults, as one that is being edited does.
func ModulesOfFleet(fsys fs.FS) ([]Module, error) {
	r, _, err := load(fsys)
	if err != nil {
		return nil, err
	}
	return r.Modules(), nil
}

// Modules checks and describes the modules in a tree that need not be a fleet, sorted by directory. A type
// that they use and do not define may be another folder's, and is no fault. Faults come as Problems.
func Modules(fsys fs.FS) ([]Module, error) {
	l := newLoader(fsys)
	r, files := &Repository{files: l.files, hosts: map[string]*hostDocument{}}, l.documentFiles(nil)
	known := catalog{}
	for _, file := range files {
		for _, m := range file.modules {
			known[strings.ToLower(m.name)] = m
		}
	}
	foreign := false
	for _, file := range files {
		count := len(file.uses)
		file.uses = slices.DeleteFunc(file.uses, func(use *yaml.Node) bool { return known.find(yamldoc.Get(use, "type").Value) == nil })
		foreign = foreign || len(file.uses) < count
	}
	problems := slices.Concat(l.problems, r.addDocuments(files), r.checkContent())
	r.incomplete = r.incomplete || foreign
	if err := r.certain(problems).err(); err != nil {
		return nil, err
	}
	return r.Modules(), nil
}
