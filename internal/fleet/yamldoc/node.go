package yamldoc

import (
	"encoding/json"
	"iter"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/protocol"
)

// IsNull reports whether a node is null, as a key with nothing after it is.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Pairs yields the keys and values of a mapping, and nothing for any other node.
func Pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// Get finds the value of a key, or nil.
func Get(mapping *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(mapping) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// Value turns a tree into JSON's types without changing how any number is spelt: 1.10 is a json.Number,
// and 0644, which JSON cannot say, is text.
func Value(node *yaml.Node) any {
	switch {
	case node.Kind == yaml.MappingNode:
		object := make(map[string]any, len(node.Content)/2)
		for key, value := range Pairs(node) {
			object[key.Value] = Value(value)
		}
		return object
	case node.Kind == yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			list[i] = Value(item)
		}
		return list
	case IsNull(node):
		return nil
	case node.Tag == "!!bool":
		return strings.EqualFold(node.Value, "true")
	case (node.Tag == "!!int" || node.Tag == "!!float") && json.Valid([]byte(node.Value)):
		return json.Number(node.Value)
	}
	return node.Value
}

// Mapping reads a file that holds one mapping, or nothing, as Value does. Its error is an Error.
func Mapping(data []byte) (map[string]any, error) {
	documents, faults := Parse(data)
	var object protocol.Values
	switch {
	// YAML reads all of JSON but its escapes for characters past U+FFFF.
	case len(faults) > 0 && strings.Contains(faults[0].Message, "escape") && json.Unmarshal(data, &object) == nil:
		return object, nil
	case len(faults) > 0:
		return nil, faults[0]
	case len(documents) == 0:
		return map[string]any{}, nil
	case len(documents) > 1:
		return nil, Error{documents[1].Line, documents[1].Column, "a second document; the file must hold one map"}
	case documents[0].Kind != yaml.MappingNode:
		return nil, Error{documents[0].Line, documents[0].Column, "the file must hold a map"}
	}
	return Value(documents[0]).(map[string]any), nil
}
