package tree

import (
	"go.yaml.in/yaml/v4"

	"kedge/internal/boundary/source"
	"kedge/internal/fleet/yamldoc"
)

const binaryTag = "!!binary"

// YAML parses one document. An empty one gives nil.
func YAML(text string, locate source.Locator) (*Node, error) {
	switch documents, problems := yamldoc.Parse([]byte(text), binaryTag); {
	case len(problems) > 0:
		return nil, locate(problems[0].Line).Errorf("%s", problems[0].Message)
	case len(documents) > 1:
		return nil, locate(documents[1].Line).Errorf("a second YAML document starts here")
	case len(documents) == 1:
		return convert(documents[0], locate)
	}
	return nil, nil
}

func convert(in *yaml.Node, locate source.Locator) (node *Node, err error) {
	node = &Node{Kind: String, Text: in.Value, At: locate(in.Line)}
	switch {
	case in.Kind == yaml.MappingNode:
		node.Kind = Map
		for key, value := range yamldoc.Pairs(in) {
			child, err := convert(value, locate)
			if err != nil {
				return nil, err
			}
			child.Key, child.At = key.Value, locate(key.Line)
			node.Children = append(node.Children, child)
		}
	case in.Kind == yaml.SequenceNode:
		node.Kind, node.Children = List, make([]*Node, len(in.Content))
		for i, item := range in.Content {
			if node.Children[i], err = convert(item, locate); err != nil {
				return nil, err
			}
		}
	case yamldoc.IsNull(in):
		node.Kind, node.Text = Null, ""
	case in.Tag == binaryTag && !source.HasHole(in.Value):
		if node.Text, err = source.Base64(in.Value); err != nil {
			return nil, node.At.Errorf("cannot decode !!binary: %w", err)
		}
	case in.Style == 0:
		node.Kind = Bare
	case in.Style == yaml.LiteralStyle:
		node.LineAt = locate.From(in.Line + 1)
	}
	return node, nil
}
