package template

import (
	"fmt"
	"text/template/parse"
)

// templateCall compiles {{ template "name" VALUE }}.
func (c *compiler) templateCall(node *parse.TemplateNode) statement {
	argument := constant(nil)
	if node.Pipe != nil {
		argument = c.pipeline(node.Pipe)
	}
	return func(s *state, dot any) error {
		value, err := argument(s, dot)
		if err != nil {
			return err
		}
		return c.runDefined(s, node.Name, value)
	}
}

func (c *compiler) runDefined(s *state, name string, dot any) error {
	body, defined := c.defined[name]
	if !defined {
		return fmt.Errorf("the template %q is not defined", name)
	}
	if s.calls == maxCalls {
		return fmt.Errorf("the template is past the nesting %w of %d calls", ErrLimit, maxCalls)
	}
	outer := s.variables
	s.variables, s.calls = []variable{{"$", dot}}, s.calls+1
	err := body(s, dot)
	s.variables, s.calls = outer, s.calls-1
	return err
}

// include compiles include "name" VALUE, which yields what a defined template writes.
func (c *compiler) include(helper *parse.IdentifierNode, words []parse.Node, arguments []expression) expression {
	if len(words) == 0 || words[0].Type() != parse.NodeString {
		c.fail(helper, `name a defined template literally, as in include "row" .`)
		return nil
	}
	c.includes = true
	name, argument := words[0].(*parse.StringNode).Text, append(arguments, constant(nil))[1]
	return func(s *state, dot any) (any, error) {
		value, err := argument(s, dot)
		if err != nil || isUnknown(value) {
			return value, err
		}
		unknown, deferred := len(s.Unknown), s.Deferred
		inner := state{Scope: s.Scope, calls: s.calls, included: &origin{computed: true}}
		switch err := c.runDefined(&inner, name, value); {
		case err != nil:
			return nil, c.errorAt(helper.Pos, err)
		case len(s.Unknown) > unknown:
			return Unknown{Key: s.Unknown[unknown]}, nil
		case s.Deferred > deferred:
			return Deferred(""), nil
		}
		return inner.included.of(inner.out.String()), nil
	}
}
