package template

import (
	"errors"
	"fmt"
	"text/template/parse"
)

// A statement writes to the output, and an expression yields a value.
type (
	statement  func(s *state, dot any) error
	expression func(s *state, dot any) (any, error)
)

var (
	errBreak    = errors.New("break")
	errContinue = errors.New("continue")
)

// compiler turns a parse tree into closures, and notes what they read.
type compiler struct {
	*Template
	defined map[string]statement
	// includes means that what a template writes may be read again.
	includes bool
	err      error
}

func compile(source string, main *parse.Tree, trees map[string]*parse.Tree) (*Template, error) {
	c := &compiler{Template: &Template{Source: source}, defined: map[string]statement{}}
	for name, tree := range trees {
		if tree != main {
			c.defined[name] = c.list(tree.Root)
		}
	}
	c.body = c.list(main.Root)
	if nodes := main.Root.Nodes; len(nodes) == 1 {
		if action, is := nodes[0].(*parse.ActionNode); is && len(action.Pipe.Decl) == 0 {
			refs := c.Refs
			c.only, c.Refs = c.pipeline(action.Pipe), refs
		}
	}
	if c.err != nil {
		return nil, c.err
	}
	for i := range c.Refs {
		c.Refs[i].OnlyWritten = c.Refs[i].OnlyWritten && !c.includes
	}
	return c.Template, nil
}

func (c *compiler) fail(node parse.Node, format string, args ...any) {
	if c.err == nil {
		c.err = c.errorAt(node.Position(), fmt.Errorf(format, args...))
	}
}

func (c *compiler) list(list *parse.ListNode) statement {
	if list == nil {
		return func(*state, any) error { return nil }
	}
	statements, offsets := make([]statement, len(list.Nodes)), make([]parse.Pos, len(list.Nodes))
	for i, node := range list.Nodes {
		statements[i], offsets[i] = c.statement(node), node.Position()
	}
	return func(s *state, dot any) error {
		for i, run := range statements {
			err := s.step()
			if err == nil {
				err = run(s, dot)
			}
			if errors.Is(err, errBreak) || errors.Is(err, errContinue) {
				return err
			}
			if err != nil {
				return c.errorAt(offsets[i], err)
			}
		}
		return nil
	}
}

func (c *compiler) statement(node parse.Node) statement {
	switch node := node.(type) {
	case *parse.TextNode:
		text := string(node.Text)
		return func(s *state, _ any) error { return s.write(text) }
	case *parse.ActionNode:
		return c.action(node.Pipe)
	case *parse.IfNode:
		return c.branch(&node.BranchNode)
	case *parse.WithNode:
		return c.branch(&node.BranchNode)
	case *parse.RangeNode:
		return c.loop(&node.BranchNode)
	case *parse.TemplateNode:
		return c.templateCall(node)
	case *parse.BreakNode:
		return func(*state, any) error { return errBreak }
	case *parse.ContinueNode:
		return func(*state, any) error { return errContinue }
	}
	c.fail(node, "cannot use %s here", node)
	return nil
}

func (c *compiler) action(pipe *parse.PipeNode) statement {
	evaluate := c.declaring(pipe)
	if words := pipe.Cmds[0].Args; len(pipe.Decl) == 0 && len(pipe.Cmds) == 1 && len(words) == 1 && words[0].Type() == parse.NodeIdentifier && c.err == nil {
		c.Refs[len(c.Refs)-1].OnlyWritten = true
	}
	return func(s *state, dot any) error {
		value, err := evaluate(s, dot)
		if err != nil || len(pipe.Decl) > 0 {
			return err
		}
		text, err := Text(value)
		if err != nil {
			return err
		}
		if s.included != nil {
			s.included.add(value)
		} else if s.yield(value, s.out.Len()); text == "" {
			s.Blank = s.out.Len()
		}
		return s.write(text)
	}
}

// branch compiles if and with.
func (c *compiler) branch(node *parse.BranchNode) statement {
	condition, then, otherwise := c.declaring(node.Pipe), c.list(node.List), c.list(node.ElseList)
	return func(s *state, dot any) error {
		defer s.keepVariables(len(s.variables))
		value, err := condition(s, dot)
		switch {
		case err != nil || isUnknown(value):
			return err
		case !Truth(value):
			return otherwise(s, dot)
		case node.NodeType == parse.NodeWith:
			return then(s, value)
		}
		return then(s, dot)
	}
}

func (s *state) keepVariables(count int) { s.variables = s.variables[:count] }

func (c *compiler) loop(node *parse.BranchNode) statement {
	source, body, otherwise := c.pipeline(node.Pipe), c.list(node.List), c.list(node.ElseList)
	return func(s *state, dot any) error {
		outer := len(s.variables)
		defer s.keepVariables(outer)
		collection, err := source(s, dot)
		if err != nil || isUnknown(collection) {
			return err
		}
		entries, err := Entries(collection)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return otherwise(s, dot)
		}
		s.steps += len(entries)
		for _, entry := range entries {
			s.keepVariables(outer)
			if err := s.declare(node.Pipe, entry.Key, s.note(entry.Value)); err != nil {
				return err
			}
			if err := body(s, entry.Value); errors.Is(err, errBreak) {
				break
			} else if err != nil && !errors.Is(err, errContinue) {
				return err
			}
		}
		return nil
	}
}

// declaring compiles a pipeline that may set a variable.
func (c *compiler) declaring(pipe *parse.PipeNode) expression {
	evaluate := c.pipeline(pipe)
	if len(pipe.Decl) == 0 {
		return evaluate
	}
	return func(s *state, dot any) (any, error) {
		value, err := evaluate(s, dot)
		if err != nil {
			return nil, err
		}
		return value, s.declare(pipe, nil, value)
	}
}

// declare gives a pipeline's last variable the value and, in a range with two, its first the key.
func (s *state) declare(pipe *parse.PipeNode, key, value any) error {
	for i, declared := range pipe.Decl {
		next := variable{declared.Ident[0], value}
		if i < len(pipe.Decl)-1 {
			next.value = key
		}
		if !pipe.IsAssign {
			s.variables = append(s.variables, next)
			continue
		}
		existing, err := s.variable(next.name)
		if err != nil {
			return err
		}
		*existing = next
	}
	return nil
}
