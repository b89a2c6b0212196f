// Package fleet turns a fleet repository into the manifest of a host.
//
// Load decodes the documents. For a host, the layers that match form a stack, in which the declarations
// of each resource are merged. A merged resource is rendered into instances, whose references are then
// linked. An instance that uses a module binds its parameters, and is expanded into that module's resources.
// Each step is shared between the hosts that it cannot tell apart.
//
// The package reads only the fs.FS that it is given, and no clock.
package fleet

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
)

// Repository is a loaded fleet. It is safe for concurrent use. It reads content when that is needed, so its
// files must stay as they are.
type Repository struct {
	files *files
	hosts map[string]*hostDocument
	// layers is in the order of folding, which is also that of their ids.
	layers  []*layer
	index   layerIndex
	modules catalog
	policy  manifest.Policy
	// incomplete means that some document could not be read.
	incomplete bool
	warnings   Problems

	stacks  memo[*stack]
	merged  memo[*merged]
	members memo[[]*merged]
	values  memo[*layerValues]
}

// maxStacks bounds the memory of a repository whose hosts all match different layers.
const maxStacks = 4096

// Load reads the documents of a repository. Faults in them come as Problems.
func Load(fsys fs.FS) (*Repository, error) {
	repository, problems, err := load(fsys)
	if err = cmp.Or(err, problems.err()); err != nil {
		return nil, err
	}
	return repository, nil
}

// load returns as much of a faulty repository as it can.
func load(fsys fs.FS) (*Repository, Problems, error) {
	l := newLoader(fsys)
	found, err := l.findTop()
	if err != nil {
		return nil, nil, err
	}
	if len(found) == 0 {
		return nil, nil, ErrNoFleet
	}
	top := found[0]
	if len(top.fleets) == 0 {
		for _, document := range top.uses {
			top.decodeUse(nil, document)
		}
		return nil, nil, top.problems.err()
	}
	fleet := top.fleets[0]
	l.root = path.Dir(top.name)
	files := l.documentFiles(fleet.exclude)
	if !slices.Contains(files, top) {
		files = append(files, top)
	}

	r := &Repository{files: l.files, hosts: map[string]*hostDocument{}, policy: fleet.policy, warnings: l.warnings}
	r.stacks.limit, r.values.limit, r.merged.limit, r.members.limit = maxStacks, maxStacks, maxResources, 2*maxUses
	problems := l.problems
	for _, file := range slices.Concat(files, found[1:]) {
		for _, other := range file.fleets {
			if other != fleet {
				problems.add(other.at, "a second Fleet document; the first is at %s", fleet.at)
			}
		}
	}
	problems = append(problems, r.addDocuments(files)...)
	return r, r.certain(problems), nil
}

func (r *Repository) addDocuments(files []*documentFile) (problems Problems) {
	byDir := r.addLayers(files, &problems)
	r.addModules(files, byDir, &problems)
	for _, file := range files {
		problems = append(problems, file.problems...)
		r.incomplete = r.incomplete || file.incomplete
		r.addHosts(file.hosts, &problems)
	}
	r.addDeclarations(files, byDir, &problems)
	r.modules.checkNesting(&problems)
	return problems
}

// declarations lists those of the layers, and then those of the modules.
func (r *Repository) declarations() (all []*declaration) {
	for _, layer := range r.layers {
		all = append(all, layer.declarations...)
	}
	for _, m := range r.modules.sorted() {
		all = append(all, m.declarations...)
	}
	return all
}

// certain drops the problems that may only follow from a document that could not be read.
func (r *Repository) certain(problems Problems) Problems {
	return slices.DeleteFunc(problems, func(p Problem) bool { return p.mendable && r.incomplete })
}

func (r *Repository) addHosts(hosts []*hostDocument, problems *Problems) {
	for _, host := range hosts {
		if first := r.hosts[hostKey(host.name)]; first != nil {
			problems.add(host.at, "duplicate host %q; the first is at %s", host.name, first.at)
			continue
		}
		r.hosts[hostKey(host.name)] = host
	}
}

// hostKey ignores letter case, as host names do.
func hostKey(name string) string { return strings.ToLower(name) }

// addLayers returns the layers by directory.
func (r *Repository) addLayers(files []*documentFile, problems *Problems) map[string]*layer {
	byDir, byName := map[string]*layer{}, map[string]*layer{}
	for _, file := range files {
		for _, layer := range file.layers {
			if first := byDir[layer.dir]; first != nil {
				problems.add(layer.at, "a second Layer in this directory; the first is at %s", first.at)
				continue
			}
			if first := byName[layer.name]; first != nil {
				problems.add(layer.at, "duplicate layer %q; the first is at %s", layer.name, first.at)
			}
			byDir[layer.dir], byName[layer.name] = layer, layer
		}
	}
	r.layers = slices.SortedFunc(maps.Values(byDir), func(a, b *layer) int {
		return cmp.Or(cmp.Compare(a.precedence, b.precedence), cmp.Compare(a.dir, b.dir))
	})
	r.policy.LayerPrune = map[string]bool{}
	for id, layer := range r.layers {
		if layer.id = id; layer.prune != nil {
			r.policy.LayerPrune[layer.name] = *layer.prune
		}
	}
	r.index = newLayerIndex(r.layers)
	return byDir
}

func (r *Repository) addDeclarations(files []*documentFile, layers map[string]*layer, problems *Problems) {
	type key struct {
		layer *layer
		name  declaredName
	}
	count := 0
	for _, file := range files {
		count += len(file.declarations)
	}
	seen := make(map[key]*declaration, count)
	for _, file := range files {
		if len(file.declarations) == 0 {
			continue
		}
		layer := nearestLayer(layers, path.Dir(file.name))
		for _, d := range file.declarations {
			if layer == nil {
				problems.addMendable(d.at, "%s belongs to no layer: there is no Layer document in its directory or above", d)
				continue
			}
			if first := seen[key{layer, d.key()}]; first != nil {
				problems.add(d.at, "%s is declared twice in %s; the first is at %s", d, layer, first.at)
				continue
			}
			d.id, d.layer = len(seen), layer
			seen[key{layer, d.key()}] = d
			layer.declarations = append(layer.declarations, d)
			r.modules.checkDeclaration(d, problems)
		}
	}
}

func (l *layer) String() string {
	if l.module != nil {
		return "module " + l.name
	}
	return "layer " + l.name
}

func nearestLayer(layers map[string]*layer, dir string) *layer {
	for layers[dir] == nil && dir != "." {
		dir = path.Dir(dir)
	}
	return layers[dir]
}

// Hosts names the Host documents, sorted.
func (r *Repository) Hosts() []string {
	names := make([]string, 0, len(r.hosts))
	for _, host := range r.hosts {
		names = append(names, host.name)
	}
	slices.Sort(names)
	return names
}

// Labels returns the labels of a Host document, if there is one. Do not modify them.
func (r *Repository) Labels(host string) (map[string]string, bool) {
	document := r.hosts[hostKey(host)]
	if document == nil {
		return nil, false
	}
	return document.labels, true
}
