package terraform

import (
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"kedge/internal/boundary/source"
)

// sensitive is the only mark that a value can have.
const sensitive = "sensitive"

// scope is one instance of a module. It works a named value out when something first asks for it.
type scope struct {
	*evaluator
	*module
	// dir is relative to the root module, and prefix starts the address of each resource.
	dir, prefix string
	nesting     int
	argument    func(name string) (cty.Value, bool)
	values      map[string]cty.Value
	calls       map[*hclsyntax.Block]calls
}

// bindings are the names that a repetition adds: count, each, and the iterators of dynamic blocks.
type bindings map[string]cty.Value

func (e *evaluator) newScope(m *module, dir, prefix string, argument func(string) (cty.Value, bool)) *scope {
	return &scope{evaluator: e, module: m, dir: dir, prefix: prefix, argument: argument,
		values: map[string]cty.Value{}, calls: map[*hclsyntax.Block]calls{}}
}

// eval returns an expression's value. What it cannot work out is unknown, with a note if that is a surprise.
func (s *scope) eval(expression hclsyntax.Expression, names bindings) cty.Value {
	if literal, ok := expression.(*hclsyntax.LiteralValueExpr); ok {
		return literal.Val
	}
	if quoted, ok := expression.(*hclsyntax.TemplateExpr); ok && quoted.IsStringLiteral() {
		return s.eval(quoted.Parts[0], nil)
	}
	return s.evalIn(expression, func() map[string]cty.Value { return s.referenced(expression, names) })
}

// evalIn takes its variables as a function, since working them out counts towards the depth.
func (e *evaluator) evalIn(expression hclsyntax.Expression, variables func() map[string]cty.Value) cty.Value {
	at := position(expression.Range())
	if e.depth++; e.depth > source.MaxDepth {
		e.fail(at.Errorf("references are nested more than %d deep", source.MaxDepth))
	}
	defer func() { e.depth-- }()
	if e.err != nil {
		return cty.DynamicVal
	}
	context := &hcl.EvalContext{Variables: variables(), Functions: e.functions}
	e.at = at
	value, problems := expression.Value(context)
	if problems.HasErrors() {
		if problems[0].Subject != nil {
			at = position(*problems[0].Subject)
		}
		// The detail of a problem may quote a value.
		e.unknown(at, "this expression cannot be evaluated: "+strings.ToLower(problems[0].Summary))
		return cty.DynamicVal
	}
	return value
}

// attribute evaluates an attribute, and returns null if it is not set.
func (s *scope) attribute(body *hclsyntax.Body, name string, names bindings) cty.Value {
	if attribute := body.Attributes[name]; attribute != nil {
		return s.eval(attribute.Expr, names)
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// referenced builds just the objects that an expression reaches into.
func (s *scope) referenced(expression hclsyntax.Expression, names bindings) map[string]cty.Value {
	variables, members := map[string]cty.Value{}, branch{}
	for _, traversal := range expression.Variables() {
		root := traversal.RootName()
		if value, bound := names[root]; bound {
			variables[root] = value
			continue
		}
		switch first, second := stepName(traversal, 1), stepName(traversal, 2); {
		case root == "var" || root == "local" || root == "module" || root == "path":
			members.at(root)[first] = s.named(root, first)
		case root == "data":
			members.at(root).at(first)[second] = s.named("data."+first, second)
		case assemblesUserData(root):
			members.at(root)[first] = s.named("resource."+root, first)
		default: // only a provider knows the attributes of a resource
			variables[root] = cty.DynamicVal
		}
	}
	for root := range members {
		variables[root] = members.at(root).object()
	}
	return variables
}

// branch is an object that is being built. Each member is a branch or a cty.Value.
type branch map[string]any

func (b branch) at(name string) branch {
	child, ok := b[name].(branch)
	if !ok {
		child = branch{}
		b[name] = child
	}
	return child
}

func (b branch) object() cty.Value {
	members := make(map[string]cty.Value, len(b))
	for name, member := range b {
		if value, ok := member.(cty.Value); ok {
			members[name] = value
		} else {
			members[name] = b.at(name).object()
		}
	}
	return cty.ObjectVal(members)
}

func stepName(traversal hcl.Traversal, i int) string {
	if i < len(traversal) {
		switch step := traversal[i].(type) {
		case hcl.TraverseAttr:
			return step.Name
		case hcl.TraverseIndex:
			return text(step.Key)
		}
	}
	return ""
}

func (s *scope) named(kind, name string) cty.Value {
	address := kind + "." + name
	if value, done := s.values[address]; done {
		return value
	}
	value := cty.DynamicVal
	s.values[address] = value // what a cycle sees
	switch block := s.byAddress[address]; {
	case kind == "var":
		value = s.variable(name)
	case kind == "local" && s.locals[name] != nil:
		value = s.eval(s.locals[name].Expr, nil)
	case address == "path.module":
		value = cty.StringVal(s.dir)
	case address == "path.root":
		value = cty.StringVal(".")
	case block == nil:
	case kind == "module":
		value = s.outputs(block)
	case assemblesUserData(block.Labels[0]):
		repetition := s.expand(block)
		value = repetition.value(func(i int) cty.Value {
			return cty.ObjectVal(bindings{"rendered": s.render(block, repetition.instances[i].names), "id": cty.DynamicVal})
		})
	}
	s.values[address] = value
	return value
}

func (s *scope) variable(name string) cty.Value {
	block := s.byAddress["variable."+name]
	if block == nil {
		return cty.DynamicVal
	}
	flag := func(name string) string { return text(unmarked(s.attribute(block.Body, name, nil))) }
	value, given := s.argument(name)
	if !given || value.IsNull() && flag("nullable") == "false" {
		value = cty.DynamicVal
		if byDefault := block.Body.Attributes["default"]; byDefault != nil {
			value = s.eval(byDefault.Expr, nil)
		}
	}
	if constraint := block.Body.Attributes["type"]; constraint != nil {
		kind, defaults, problems := typeexpr.TypeConstraintWithDefaults(constraint.Expr)
		if defaults != nil && !value.IsNull() {
			value = defaults.Apply(value)
		}
		var err error
		if value, err = convert.Convert(value, kind); err != nil || problems.HasErrors() {
			s.unknown(position(constraint.NameRange), "the value of var."+name+" is not of this type")
			value = cty.DynamicVal
		}
	}
	if flag("sensitive") == "true" || flag("ephemeral") == "true" {
		value = value.Mark(sensitive)
	}
	return value
}

// calls are the instances of one module block.
type calls struct {
	repetition
	scopes []*scope
}

// children returns the instances of a module, unless it would have to be downloaded.
func (s *scope) children(call *hclsyntax.Block) (c calls, local bool) {
	from := text(unmarked(s.attribute(call.Body, "source", nil)))
	if !strings.HasPrefix(from, "./") && !strings.HasPrefix(from, "../") {
		return calls{}, false
	}
	if c, done := s.calls[call]; done {
		return c, true
	}
	at, dir := position(call.TypeRange), filepath.Join(s.dir, from)
	m, err := s.load(filepath.Join(s.root, dir))
	if err != nil {
		s.fail(at.Errorf("%w", err))
	} else if s.nesting >= maxModules {
		s.fail(at.Errorf("modules are nested more than %d deep", maxModules))
	}
	c.repetition = s.expand(call)
	for _, each := range c.instances {
		child := s.newScope(m, dir, s.prefix+"module."+call.Labels[0]+each.suffix+".", func(name string) (cty.Value, bool) {
			return s.attribute(call.Body, name, each.names), call.Body.Attributes[name] != nil
		})
		child.nesting = s.nesting + 1
		c.scopes = append(c.scopes, child)
	}
	s.calls[call] = c
	return c, true
}

func (s *scope) outputs(call *hclsyntax.Block) cty.Value {
	c, local := s.children(call)
	if !local {
		return cty.DynamicVal
	}
	return c.value(func(i int) cty.Value {
		child, outputs := c.scopes[i], bindings{}
		for _, block := range child.blocks {
			if block.Type != "output" {
				continue
			}
			value := child.attribute(block.Body, "value", nil)
			if text(unmarked(child.attribute(block.Body, "sensitive", nil))) == "true" {
				value = value.Mark(sensitive)
			}
			outputs[block.Labels[0]] = value
		}
		return cty.ObjectVal(outputs)
	})
}

func unmarked(value cty.Value) cty.Value {
	value, _ = value.Unmark()
	return value
}
