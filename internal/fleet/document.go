package fleet

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/suggest"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// Version is the version of the format, which the Fleet document states.
const Version = "v1alpha1"

// documentFile is the documents of one file, and their faults.
type documentFile struct {
	name         string
	fleets       []*fleetDocument
	hosts        []*hostDocument
	layers       []*layer
	modules      []*module
	declarations []*declaration
	// uses are the documents of other types, which wait until the modules are known.
	uses     []*yaml.Node
	problems Problems
	// incomplete means that a document was left out.
	incomplete bool
	// brokenFleet means that it seems to have been the Fleet, and brokenModule a Module.
	brokenFleet, brokenModule bool
}

type fleetDocument struct {
	at      Position
	exclude []string
	policy  manifest.Policy
}

type hostDocument struct {
	name   string
	at     Position
	labels map[string]string
}

// layer holds the declarations of a directory: a Layer's, or else those of its module.
type layer struct {
	module     *module
	id         int
	name, dir  string
	at         Position
	precedence int
	prune      *bool
	match      []term
	values     map[string]any
	// valuesNode knows where each value was written.
	valuesNode   *yaml.Node
	declarations []*declaration
}

func decodeFile(name string, data []byte) *documentFile {
	documents, faults := yamldoc.Parse(data)
	file := &documentFile{name: name, incomplete: len(faults) > 0}
	for _, fault := range faults {
		file.problems.add(Position{name, fault.Line, fault.Column}, "%s", fault.Message)
	}
	const batch = 256
	parts := make([]documentFile, (len(documents)+batch-1)/batch)
	inParallel(len(parts), func(i int) {
		parts[i].name = name
		for _, document := range documents[i*batch : min((i+1)*batch, len(documents))] {
			if !parts[i].decode(document) {
				parts[i].incomplete = true
			}
		}
	})
	for _, part := range parts {
		file.fleets, file.hosts, file.layers = append(file.fleets, part.fleets...), append(file.hosts, part.hosts...), append(file.layers, part.layers...)
		file.declarations, file.problems = append(file.declarations, part.declarations...), append(file.problems, part.problems...)
		file.modules, file.uses = append(file.modules, part.modules...), append(file.uses, part.uses...)
		file.incomplete = file.incomplete || part.incomplete
	}
	file.brokenFleet = (file.incomplete || len(file.uses) > 0 && mayHoldFleet(data)) && len(file.fleets) == 0 && speaksOf("Fleet", data)
	file.brokenModule = file.incomplete && len(file.modules) == 0 && speaksOf("Module", data)
	return file
}

func (f *documentFile) at(node *yaml.Node) Position { return Position{f.name, node.Line, node.Column} }

func (f *documentFile) fail(node *yaml.Node, format string, args ...any) {
	f.problems.add(f.at(node), format, args...)
}

// decode adds one document to the file, and reports whether it could tell what that is.
func (f *documentFile) decode(document *yaml.Node) bool {
	version, kind, name := yamldoc.Get(document, "datum"), yamldoc.Get(document, "type"), yamldoc.Get(document, "name")
	if version == nil && (kind == nil || name == nil) {
		f.fail(document, "this is not a fleet document, which has a type and a name; if it is something else, add it to the Fleet's exclude")
		return false
	}
	for _, key := range [...]string{"type", "name", "datum"} {
		optional := key == "datum" && version == nil && !strings.EqualFold(kind.Value, "Fleet")
		if node := yamldoc.Get(document, key); !optional && (node == nil || node.Value == "") {
			f.fail(document, "the document needs %s, with a single value", key)
			return false
		}
	}
	if version != nil && !strings.EqualFold(version.Value, Version) {
		f.fail(version, "unknown version %q; this Kedge reads %s", version.Value, Version)
		return false
	}
	switch {
	case strings.EqualFold(kind.Value, "Fleet"):
		f.decodeFleet(document, name)
	case strings.EqualFold(kind.Value, "Host"):
		f.decodeHost(document, name)
	case strings.EqualFold(kind.Value, "Layer"):
		f.decodeLayer(document, name)
	case strings.EqualFold(kind.Value, "Module"):
		return f.decodeModule(document, name)
	default:
		if builtIn, is := manifest.ParseType(kind.Value); is {
			return f.decodeResource(document, &declaration{kind: builtIn, fields: builtIn.Definition()})
		}
		f.uses = append(f.uses, document)
	}
	return true
}

func isHeader(key string) bool { return key == "datum" || key == "type" || key == "name" }

func (f *documentFile) failUnknownKey(key *yaml.Node, where string, known ...string) {
	hint := suggest.Hint(key.Value, slices.Values(known))
	if hint == "" {
		hint = "; it takes " + strings.Join(known, ", ")
	}
	f.fail(key, "unknown key %q in %s%s", key.Value, where, hint)
}

// onlyKeys reports each key of a document that is neither known nor part of its header.
func (f *documentFile) onlyKeys(document *yaml.Node, where string, known ...string) {
	for key := range yamldoc.Pairs(document) {
		if !isHeader(key.Value) && !slices.Contains(known, key.Value) {
			f.failUnknownKey(key, where, known...)
		}
	}
}

// mapping returns an empty node for one that is missing, null or, with a problem, of another kind.
func (f *documentFile) mapping(node *yaml.Node, what string) *yaml.Node {
	if node == nil {
		return &yaml.Node{}
	}
	if node.Kind != yaml.MappingNode && !yamldoc.IsNull(node) {
		f.fail(node, "%s must be a map", what)
	}
	return node
}

func (f *documentFile) scalar(node *yaml.Node, what string) string {
	if node.Kind != yaml.ScalarNode {
		f.fail(node, "%s must be a single value", what)
	}
	return node.Value
}

// scalars reads a list, or a single value as a list of one.
func (f *documentFile) scalars(node *yaml.Node, what string) []string {
	switch {
	case node == nil || yamldoc.IsNull(node):
		return nil
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}
	case node.Kind == yaml.MappingNode:
		f.fail(node, "%s must be a list", what)
		return nil
	}
	list := make([]string, len(node.Content))
	for i, item := range node.Content {
		list[i] = f.scalar(item, "each entry of "+what)
	}
	return list
}

// decodeKey reads a single value of a document, if it is there.
func decodeKey[T any](f *documentFile, document *yaml.Node, key string, read func(string) (T, error), into *T) {
	node := yamldoc.Get(document, key)
	if node == nil {
		return
	}
	var err error
	if *into, err = read(node.Value); err != nil {
		f.fail(node, "%s %v", key, err)
	}
}

func readSwitch(text string) (*bool, error) {
	value, err := schema.Boolean.Read(text)
	return new(value == true), err
}

func (f *documentFile) decodeFleet(document, name *yaml.Node) {
	f.onlyKeys(document, "a Fleet", "exclude", "probation", "prune", "maxPrune")
	fleet := &fleetDocument{at: f.at(name), policy: manifest.DefaultPolicy}
	fleet.policy.Fleet = name.Value
	decodeKey(f, document, "probation", manifest.ReadProbation, &fleet.policy.Probation)
	decodeKey(f, document, "prune", readSwitch, &fleet.policy.Prune)
	decodeKey(f, document, "maxPrune", manifest.ReadLimit, &fleet.policy.MaxPrune)
	exclude := yamldoc.Get(document, "exclude")
	for _, glob := range f.scalars(exclude, "exclude") {
		if !doublestar.ValidatePattern(glob) {
			f.fail(exclude, "%q is not a valid glob", glob)
			continue
		}
		fleet.exclude = append(fleet.exclude, path.Clean(strings.TrimPrefix(glob, "/")))
	}
	f.fleets = append(f.fleets, fleet)
}

func (f *documentFile) decodeHost(document, name *yaml.Node) {
	f.onlyKeys(document, "a Host", "labels")
	if !isHostName(name.Value) {
		f.fail(name, "%q is not a host name: use letters, digits and . - _", name.Value)
		return
	}
	host := &hostDocument{name: name.Value, at: f.at(name), labels: map[string]string{}}
	for key, value := range yamldoc.Pairs(f.mapping(yamldoc.Get(document, "labels"), "labels")) {
		if strings.HasPrefix(key.Value, "datum/") || isControlPlaneLabel(key.Value) {
			f.fail(key, "the label %q has a reserved prefix", key.Value)
		}
		host.labels[key.Value] = f.scalar(value, "a label")
	}
	f.hosts = append(f.hosts, host)
}

func isHostName(name string) bool {
	return !strings.HasPrefix(name, ".") && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
	})
}

func (f *documentFile) decodeLayer(document, name *yaml.Node) {
	f.onlyKeys(document, "a Layer", "precedence", "match", "values", "prune")
	layer := &layer{name: name.Value, dir: path.Dir(f.name), at: f.at(name)}
	if node := yamldoc.Get(document, "precedence"); node != nil {
		var err error
		if layer.precedence, err = strconv.Atoi(node.Value); err != nil {
			f.fail(node, "precedence must be a whole number, not %q", node.Value)
		}
	}
	decodeKey(f, document, "prune", readSwitch, &layer.prune)
	layer.match = f.decodeMatch(f.mapping(yamldoc.Get(document, "match"), "match"))
	layer.valuesNode = f.mapping(yamldoc.Get(document, "values"), "values")
	layer.values, _ = yamldoc.Value(layer.valuesNode).(map[string]any)
	f.layers = append(f.layers, layer)
}
