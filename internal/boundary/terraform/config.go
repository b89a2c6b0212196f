package terraform

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// The limits of a configuration, once count, for_each and modules have multiplied it.
const (
	maxValues  = 2_000_000
	maxModules = 32
)

// Config names a root module.
type Config struct {
	Dir string
	// Files limits the audit to the resources of some files. The others still supply variables and locals.
	Files []string
	// VarFiles apply after those that Terraform loads by itself.
	VarFiles []string
}

// ReadConfig evaluates a configuration as far as it can be without a provider or a state.
func ReadConfig(config Config) (boundary.Record, error) {
	e := &evaluator{
		root: config.Dir, modules: map[string]*module{},
		templates: map[string]hclsyntax.Expression{}, origins: map[string]source.Locator{},
	}
	e.collector = newCollector(func(text string) source.Locator { return e.origins[text] })
	e.functions = e.library()
	m, err := e.load(config.Dir)
	if err != nil {
		return boundary.Record{}, err
	}
	values, err := e.variableValues(config)
	if err != nil {
		return boundary.Record{}, err
	}
	root := e.newScope(m, ".", "", func(name string) (cty.Value, bool) {
		value, set := values[name]
		return value, set
	})
	for _, block := range m.blocks {
		if file := block.TypeRange.Filename; config.Files == nil || slices.Contains(config.Files, file) {
			root.provision(block)
		} else if block.Type == "resource" || block.Type == "module" {
			note := boundary.Note{At: boundary.Position{File: file}, Text: "its resources are not audited: name this file too, or its directory"}
			e.record.Remarks = append(e.record.Remarks, note)
		}
	}
	if e.err != nil {
		return boundary.Record{}, e.err
	}
	return e.finish()
}

// evaluator is what the modules of one configuration share.
type evaluator struct {
	*collector
	root      string
	modules   map[string]*module
	templates map[string]hclsyntax.Expression
	functions map[string]function.Function
	// origins says where each text of several lines was written.
	origins map[string]source.Locator
	// at is the expression that is being evaluated, and depth how many others wait for it.
	at    boundary.Position
	depth int
	// spent counts towards maxValues.
	spent int
	// err is the first failure. Once it is set, nothing more is expanded.
	err error
}

func (e *evaluator) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// spend accounts for n more values, and reports whether work may go on.
func (e *evaluator) spend(n int, at boundary.Position) bool {
	if e.spent += n; e.spent > maxValues {
		e.fail(at.Errorf("the configuration expands to more than %d values", maxValues))
	}
	return e.err == nil
}

func (e *evaluator) variableValues(config Config) (map[string]cty.Value, error) {
	entries, _ := os.ReadDir(config.Dir) // the module was just read from it
	var standard, auto []string
	for _, entry := range entries {
		switch name := strings.TrimSuffix(entry.Name(), ".json"); {
		case name == "terraform.tfvars":
			standard = append(standard, filepath.Join(config.Dir, entry.Name()))
		case strings.HasSuffix(name, ".auto.tfvars"):
			auto = append(auto, filepath.Join(config.Dir, entry.Name()))
		}
	}
	values := map[string]cty.Value{}
	for _, file := range slices.Concat(standard, auto, config.VarFiles) {
		read := e.readVariables
		if filepath.Ext(file) == ".json" {
			read = readJSONVariables
		}
		if err := read(file, values); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (e *evaluator) readVariables(file string, into map[string]cty.Value) error {
	body, err := e.parse(file)
	if err != nil {
		return err
	}
	for _, attribute := range sorted(body.Attributes) {
		value, problems := attribute.Expr.Value(nil)
		if problems.HasErrors() {
			return syntaxError(file, problems)
		}
		into[attribute.Name] = value
	}
	return nil
}

func readJSONVariables(file string, into map[string]cty.Value) error {
	data, err := source.Read(file)
	if err != nil {
		return err
	}
	var values ctyjson.SimpleJSONValue
	if source.TooDeep(data) > 0 || values.UnmarshalJSON([]byte(source.Text(data))) != nil || !values.Type().IsObjectType() {
		return fmt.Errorf("cannot read %s: it is not a JSON object", file)
	}
	maps.Copy(into, values.AsValueMap())
	return nil
}

// provision adds the instances of a resource, or those of all the resources of a module.
func (s *scope) provision(block *hclsyntax.Block) {
	at := position(block.TypeRange)
	address := s.prefix + strings.Join(block.Labels, ".")
	switch {
	case block.Type == "module":
		s.provisionModule(block)
	case len(block.Labels) == 2 && assemblesUserData(block.Labels[0]):
		for _, each := range s.expand(block).instances {
			in := instance{address: address + each.suffix, name: block.Labels[1], key: each.key, at: at}
			s.flatten(&in, "rendered", s.render(block, each.names), at)
			s.assembled = append(s.assembled, in)
		}
	case block.Type == "resource":
		s.provisionInstances(block, address)
	}
}

func (s *scope) provisionInstances(block *hclsyntax.Block, address string) {
	for _, each := range s.expand(block).instances {
		in := instance{address: address + each.suffix, name: block.Labels[len(block.Labels)-1], key: each.key, at: position(block.TypeRange)}
		s.flattenBody(&in, "", block.Body, each.names)
		if s.err != nil {
			return
		}
		s.fail(s.add(in))
	}
}

func (s *scope) provisionModule(call *hclsyntax.Block) {
	children, local := s.children(call)
	if !local {
		s.unknown(position(call.TypeRange), "module "+call.Labels[0]+" is not in a local directory, so only its arguments are read")
		s.provisionInstances(call, s.prefix+"module."+call.Labels[0])
	}
	for _, child := range children.scopes {
		for _, block := range child.blocks {
			child.provision(block)
		}
	}
}

func (s *scope) flattenBody(in *instance, path string, body *hclsyntax.Body, names bindings) {
	for _, attribute := range sorted(body.Attributes) {
		if path != "" || !slices.Contains([]string{"count", "for_each", "depends_on", "provider", "providers"}, attribute.Name) {
			s.flatten(in, join(path, attribute.Name), s.eval(attribute.Expr, names), position(attribute.NameRange))
		}
	}
	counts := map[string]int{}
	for _, block := range s.nested(body, names) {
		switch {
		case path == "" && block.kind == "provisioner":
			s.unknown(block.at, "a provisioner runs commands that are not read")
		case path == "" && (block.kind == "lifecycle" || block.kind == "connection"):
		default:
			s.flattenBody(in, join(path, block.kind+"."+strconv.Itoa(counts[block.kind])), block.body, block.names)
			counts[block.kind]++
		}
	}
}

func (s *scope) flatten(in *instance, path string, value cty.Value, at boundary.Position) {
	value, marks := value.Unmark()
	if value.IsNull() || !s.spend(1, at) {
		return
	}
	if !value.IsKnown() || value.Type().IsPrimitiveType() {
		in.attributes = append(in.attributes, &boundary.Definition{Item: path, Value: text(value), At: at, Sensitive: len(marks) > 0})
		return
	}
	// Every element of a set is its own key, which could print a secret in the item's name.
	keyed := value.Type().IsMapType() || value.Type().IsObjectType()
	i := 0
	for key, element := range value.Elements() {
		step := strconv.Itoa(i)
		if i++; keyed {
			step = key.AsString()
		}
		s.flatten(in, join(path, step), element.WithMarks(marks), at)
	}
}

// text spells an unmarked scalar as Terraform would. Anything else is a hole.
func text(value cty.Value) string {
	switch {
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		return value.AsString()
	case value.Type() == cty.Bool:
		return strconv.FormatBool(value.True())
	case value.Type() == cty.Number:
		// Formatting a big.Float takes longer than all else that is done with an attribute.
		number := value.AsBigFloat()
		if whole, accuracy := number.Int64(); accuracy == 0 {
			return strconv.FormatInt(whole, 10)
		}
		return number.Text('f', -1)
	}
	return source.Hole
}
