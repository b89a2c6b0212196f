package yamldoc

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxDepth = 64
	// maxExpansion bounds what the aliases of one file stand for, in bytes.
	maxExpansion = 32 << 20
	// nodeSize is what a node counts for besides its text.
	nodeSize = 32
)

// extent is how large a tree is once its aliases are expanded.
type extent struct {
	size, height int
	// faulty means that the tree has an error, which spoils every document that refers to it.
	faulty bool
}

// expander rewrites the trees of one file in place. An alias becomes a second pointer to its anchor.
type expander struct {
	extraTags   []string
	linesBefore int
	anchors     map[*yaml.Node]extent
	expansion   int
	errors      []Error
	pastLimit   bool
}

func (e *expander) document(root *yaml.Node) (*yaml.Node, bool) {
	root, whole := e.expand(root, 0)
	return root, !whole.faulty && !e.pastLimit
}

func (e *expander) fail(node *yaml.Node, format string, args ...any) {
	e.errors = append(e.errors, Error{node.Line, node.Column, fmt.Sprintf(format, args...)})
}

func (e *expander) expand(node *yaml.Node, depth int) (*yaml.Node, extent) {
	node.Line += e.linesBefore
	own, reported := extent{size: nodeSize + len(node.Value)}, len(e.errors)
	if node.Kind == yaml.AliasNode {
		anchor, complete := e.anchors[node.Alias]
		if !complete {
			e.fail(node, "the alias *%s refers to itself", node.Value)
			return node, extent{faulty: true}
		}
		e.expansion += anchor.size
		e.checkLimits(node, depth+anchor.height)
		return node.Alias, anchor
	}
	e.checkLimits(node, depth)
	for i, child := range node.Content {
		if e.pastLimit {
			return node, own
		}
		var below extent
		node.Content[i], below = e.expand(child, depth+1)
		own = extent{own.size + below.size, max(own.height, below.height+1), own.faulty || below.faulty}
	}
	if node.Kind == yaml.MappingNode && !e.pastLimit {
		e.flatten(node)
	}
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains(e.extraTags, node.Tag) &&
		(len(node.Tag) < 2 || node.Tag[:2] != "!!" || node.Tag == "!!binary") {
		e.fail(node, "the tag %s means nothing here; quote the value if it is text", node.Tag)
	}
	own.faulty = own.faulty || len(e.errors) > reported
	if node.Anchor != "" {
		if e.anchors == nil {
			e.anchors = map[*yaml.Node]extent{}
		}
		e.anchors[node] = own
	}
	return node, own
}

func (e *expander) checkLimits(node *yaml.Node, depth int) {
	switch {
	case e.pastLimit:
	case depth > maxDepth:
		e.pastLimit = true
		e.fail(node, "the document is past the nesting limit of %d levels", maxDepth)
	case e.expansion > maxExpansion:
		e.pastLimit = true
		e.fail(node, "the file is past the alias expansion limit of %d MiB", maxExpansion>>20)
	}
}

// flatten checks a mapping's keys and replaces its merge keys by the pairs that it does not set itself.
func (e *expander) flatten(mapping *yaml.Node) {
	var merged []*yaml.Node
	seen := make(map[string]*yaml.Node, len(mapping.Content)/2)
	pairs := mapping.Content[:0]
	for key, value := range Pairs(mapping) {
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			e.fail(mapping, "a key must be text; %s", quotePlaceholder)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case strings.HasPrefix(key.Value, noBreakSpace):
			e.fail(key, "a no-break space indents this line; use plain spaces")
		case first != nil:
			e.fail(key, "duplicate key %q, first on line %d", key.Value, first.Line)
		default:
			seen[key.Value] = key
			pairs = append(pairs, key, value)
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			e.fail(source, "<< merges only mappings")
			continue
		}
		for key, value := range Pairs(source) {
			if seen[key.Value] == nil {
				seen[key.Value] = key
				pairs = append(pairs, key, value)
			}
		}
	}
	mapping.Content = pairs
}
