package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"kedge/internal/fleet/suggest"
)

func constant(value any) expression { return func(*state, any) (any, error) { return value, nil } }

func (c *compiler) pipeline(pipe *parse.PipeNode) expression {
	var result expression
	for _, command := range pipe.Cmds {
		result = c.command(command.Args, result)
	}
	return result
}

// command compiles a value, or a call whose last argument may come through a pipe.
func (c *compiler) command(words []parse.Node, piped expression) expression {
	name, isName := words[0].(*parse.IdentifierNode)
	if !isName || slices.Contains(roots, name.Ident) {
		if len(words) > 1 || piped != nil {
			c.fail(words[0], "this is a value, and takes no arguments")
		}
		return c.operand(words[0])
	}
	var arguments []expression
	for _, word := range words[1:] {
		arguments = append(arguments, c.operand(word))
	}
	if name.Ident == "get" || name.Ident == "index" || name.Ident == "hasKey" {
		c.narrow(words[1:])
	}
	if piped != nil {
		arguments = append(arguments, piped)
	}
	helper, known := helpers()[name.Ident]
	switch {
	case !known:
		c.failUnknown(name)
	case len(arguments) < helper.least || len(arguments) > helper.most:
		c.fail(name, "wrong number of arguments: write %s", helper.usage)
	case name.Ident == "and" || name.Ident == "or":
		return firstThatIs(name.Ident == "or", arguments)
	case name.Ident == "get" && len(arguments) == 1:
		return orAbsent(arguments[0])
	case name.Ident == "secret":
		return c.secret(name, words[1:], arguments[0])
	case name.Ident == "fail":
		return c.refusal(name, arguments[0])
	case name.Ident == "include":
		return c.include(name, words[1:], arguments)
	}
	return c.call(name, helper, arguments)
}

// narrow notes that get labels "rack" reads one label and not all of them.
func (c *compiler) narrow(words []parse.Node) {
	if len(words) < 2 || words[0].Type() != parse.NodeIdentifier || c.err != nil {
		return
	}
	var keys []string
	for _, word := range words[1:] {
		key, literal := word.(*parse.StringNode)
		if !literal {
			return
		}
		keys = append(keys, key.Text)
	}
	c.Refs[len(c.Refs)-1].Keys = keys
}

func (c *compiler) failUnknown(name *parse.IdentifierNode) {
	names := slices.AppendSeq(slices.Clone(roots), maps.Keys(helpers()))
	hint := suggest.Hint(name.Ident, slices.Values(names))
	if hint == "" {
		hint = `; for two braces as they are, write {{ "{{" }}`
	}
	c.fail(name, "unknown name %q%s", name.Ident, hint)
}

func (c *compiler) call(name *parse.IdentifierNode, helper helper, arguments []expression) expression {
	return func(s *state, dot any) (any, error) {
		values := make([]any, len(arguments))
		for i, argument := range arguments {
			var err error
			if values[i], err = argument(s, dot); err != nil {
				return nil, err
			}
		}
		if i := slices.IndexFunc(values, isUnknown); i >= 0 {
			return values[i], nil
		}
		if secret := helper.flow.awaited(values); secret != "" {
			s.Deferred++
			return Unknown{Key: secret, ofSecret: true}, nil
		}
		result, err := helper.run(s.Scope, values)
		if err == nil {
			err = s.step()
		}
		if text, is := result.(string); is && err == nil {
			result, err = helper.flow.carry(text, values), s.spend(len(text))
		}
		if err != nil {
			return nil, c.errorAt(name.Pos, fmt.Errorf("%s: %w", name.Ident, err))
		}
		return result, nil
	}
}

// firstThatIs is and and or, which evaluate no more than they must.
func firstThatIs(wanted bool, arguments []expression) expression {
	return func(s *state, dot any) (value any, err error) {
		for _, argument := range arguments {
			if value, err = argument(s, dot); err != nil || isUnknown(value) || Truth(value) == wanted {
				break
			}
		}
		return value, err
	}
}

// orAbsent is get with one argument, as in get values.a.b.
func orAbsent(argument expression) expression {
	return func(s *state, dot any) (any, error) {
		value, err := argument(s, dot)
		if _, missing := errors.AsType[missingKeyError](err); missing {
			return absent, nil
		}
		return value, err
	}
}

func (c *compiler) operand(node parse.Node) expression {
	switch node := node.(type) {
	case *parse.StringNode:
		return constant(node.Text)
	case *parse.BoolNode:
		return constant(node.True)
	case *parse.NumberNode:
		if node.IsInt && !json.Valid([]byte(node.Text)) {
			return constant(json.Number(strconv.FormatInt(node.Int64, 10)))
		}
		return constant(json.Number(node.Text))
	case *parse.PipeNode:
		return c.declaring(node)
	case *parse.IdentifierNode:
		if helper, known := helpers()[node.Ident]; known && helper.least == 0 {
			return c.call(node, helper, nil)
		}
		return c.root(node, nil)
	case *parse.DotNode:
		return theDot
	case *parse.FieldNode:
		return c.below(node, theDot, c.keys(node, node.Ident[0]))
	case *parse.VariableNode:
		return c.variable(node)
	case *parse.ChainNode:
		keys := c.keys(node, node.Field[0])
		if name, is := node.Node.(*parse.IdentifierNode); is {
			return c.root(name, keys)
		}
		return c.below(node, c.operand(node.Node), keys)
	}
	c.fail(node, "cannot use %s here", node)
	return nil
}

func theDot(_ *state, dot any) (any, error) {
	if dot == nil {
		return nil, errors.New("the dot holds nothing here; write values.a, not .values.a")
	}
	return dot, nil
}

// keys reads from the source what maskKeys hid.
func (c *compiler) keys(node parse.Node, masked string) []string {
	start := int(node.Position()) + 1
	keys := strings.Split(c.Source[start:start+len(masked)], ".")
	if slices.Contains(keys, "") {
		c.fail(node, "a key is empty")
	}
	return keys
}

func (c *compiler) root(name *parse.IdentifierNode, keys []string) expression {
	ref := Ref{Root: name.Ident, Keys: keys}
	switch {
	case !slices.Contains(roots, ref.Root):
		c.failUnknown(name)
	case ref.Root == Secrets && len(keys) == 0:
		c.fail(name, "name a secret literally, as in secrets.db-password")
	case (ref.Root == Secrets || ref.Root == Labels) && len(keys) > 1:
		ref.Keys = []string{strings.Join(keys, ".")}
	}
	c.Refs = append(c.Refs, ref)
	return func(s *state, _ any) (any, error) {
		value, err := s.Lookup(ref)
		return value, c.errorAt(name.Pos, err)
	}
}

func (c *compiler) variable(node *parse.VariableNode) expression {
	read := func(s *state, _ any) (any, error) {
		found, err := s.variable(node.Ident[0])
		if err != nil {
			return nil, err
		}
		return found.value, nil
	}
	if len(node.Ident) == 1 {
		return read
	}
	return c.below(node, read, c.keys(node, node.Ident[1]))
}

func (c *compiler) below(node parse.Node, parent expression, keys []string) expression {
	return func(s *state, dot any) (any, error) {
		value, err := parent(s, dot)
		if err == nil {
			value, err = s.follow(value, Ref{Keys: keys})
		}
		return value, c.errorAt(node.Position(), err)
	}
}
