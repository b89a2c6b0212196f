package tree

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/boundary/source"
)

// maxCopies bounds what aliases may add to a document.
const maxCopies = 1 << 20

// YAML parses one document, and resolves its aliases and merge keys. An empty one gives nil.
func YAML(text string, locate source.Locator) (*Node, error) {
	var root *Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxError(err, locate)
		}
		c := converter{locate: locate, budget: len(text) + maxCopies}
		node, err := c.convert(document.Content[0], 0)
		switch {
		case err != nil:
			return nil, err
		case node.Kind == Null:
		case root != nil:
			return nil, node.At.Errorf("cannot read YAML: a second document starts here")
		default:
			root = node
		}
	}
}

func syntaxError(err error, locate source.Locator) error {
	cause := &yaml.LoadError{Message: err.Error()}
	errors.As(err, &cause)
	return locate(max(cause.Mark.Line, 1)).Errorf("cannot read YAML: %s", cause.Message)
}

type converter struct {
	locate source.Locator
	budget int
}

func (c *converter) convert(in *yaml.Node, depth int) (*Node, error) {
	node := &Node{At: c.locate(in.Line)}
	if depth > source.MaxDepth {
		return nil, tooDeep(node.At)
	}
	if c.budget--; c.budget < 0 {
		return nil, node.At.Errorf("aliases add more than %d values to the document", maxCopies)
	}
	switch in.Kind {
	case yaml.AliasNode:
		return c.convert(in.Alias, depth+1)
	case yaml.MappingNode:
		return node, c.mapping(node, in, depth+1)
	case yaml.SequenceNode:
		node.Kind = List
		for _, item := range in.Content {
			child, err := c.convert(item, depth+1)
			if err != nil {
				return nil, err
			}
			node.Children = append(node.Children, child)
		}
		return node, nil
	}
	return node, c.scalar(node, in)
}

func (c *converter) scalar(node *Node, in *yaml.Node) (err error) {
	switch {
	case in.Tag == "!!null":
	case in.Tag == "!!binary" && !source.HasHole(in.Value):
		node.Kind = String
		if node.Text, err = source.Base64(in.Value); err != nil {
			return node.At.Errorf("cannot decode !!binary: %w", err)
		}
	case in.Style == 0:
		node.Kind, node.Text = Bare, in.Value
	default:
		node.Kind, node.Text = String, in.Value
	}
	if in.Style == yaml.LiteralStyle {
		node.LineAt = c.locate.From(in.Line + 1)
	}
	return nil
}

func (c *converter) mapping(node *Node, in *yaml.Node, depth int) error {
	node.Kind = Map
	lines := map[string]int{}
	var inherited []*Node
	for i := 0; i < len(in.Content); i += 2 {
		key := in.Content[i]
		child, err := c.convert(in.Content[i+1], depth)
		if err != nil {
			return err
		}
		child.Key, child.At = key.Value, c.locate(key.Line)
		switch line, repeated := lines[key.Value]; {
		case key.Tag == "!!merge" && child.Kind == List:
			for _, parent := range child.Children {
				inherited = append(inherited, parent.Children...)
			}
		case key.Tag == "!!merge":
			inherited = append(inherited, child.Children...)
		case repeated && !source.HasHole(key.Value):
			return child.At.Errorf("cannot read YAML: the key %s is already on line %d", key.Value, line)
		default:
			lines[key.Value] = child.At.Line
			node.Children = append(node.Children, child)
		}
	}
	for _, child := range inherited {
		if _, overridden := lines[child.Key]; !overridden {
			lines[child.Key] = child.At.Line
			node.Children = append(node.Children, child)
		}
	}
	return nil
}
