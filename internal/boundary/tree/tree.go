// Package tree holds a YAML or JSON document with the position of every value.
package tree

import (
	"slices"

	"kedge/internal/boundary"
)

// Kind is the type of a value.
type Kind int

// The kinds.
const (
	Null Kind = iota
	String
	// Bare is a number, a boolean, or in YAML any scalar without quotes.
	Bare
	List
	Map
)

// Node is one value. Its methods treat a nil Node as null.
type Node struct {
	Kind Kind
	// Text is a scalar as it was written.
	Text string
	// Key is the node's name in its parent, if that is a Map.
	Key      string
	Children []*Node
	// At is where the key stands, or else the value.
	At boundary.Position
	// LineAt locates the lines of Text. It is set only for a literal block of YAML.
	LineAt func(line int) boundary.Position
}

// Is reports whether the node is of one of some kinds.
func (n *Node) Is(kinds ...Kind) bool {
	if n == nil {
		return slices.Contains(kinds, Null)
	}
	return slices.Contains(kinds, n.Kind)
}

// Get follows keys through maps. It returns nil for a value that is missing or null.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		if !n.Is(Map) {
			return nil
		}
		i := slices.IndexFunc(n.Children, func(child *Node) bool { return child.Key == key })
		if i < 0 || n.Children[i].Kind == Null {
			return nil
		}
		n = n.Children[i]
	}
	return n
}

// String returns the text of a scalar, and "" for anything else.
func (n *Node) String() string {
	if n == nil {
		return ""
	}
	return n.Text
}

// Items returns the children of a list or a map.
func (n *Node) Items() []*Node {
	if n == nil {
		return nil
	}
	return n.Children
}
