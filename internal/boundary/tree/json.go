package tree

import (
	"encoding/json"
	"errors"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// JSON parses a file that holds one JSON value.
func JSON(file, text string) (*Node, error) {
	// encoding/json checks the syntax. Its tokens would give positions too, but at five times the cost.
	if !json.Valid([]byte(text)) {
		var cause *json.SyntaxError
		errors.As(json.Unmarshal([]byte(text), new(any)), &cause)
		return nil, source.In(file)(strings.Count(text[:max(cause.Offset-1, 0)], "\n")+1).Errorf("cannot read JSON: %w", cause)
	}
	w := &jsonWalker{rest: text, at: boundary.Position{File: file, Line: 1}}
	return w.value(0)
}

// jsonWalker goes through JSON that is known to be valid.
type jsonWalker struct {
	rest string
	at   boundary.Position
}

// next skips to the start of a value or the end of a collection, and returns the byte there.
func (w *jsonWalker) next() byte {
	for ; ; w.rest = w.rest[1:] {
		switch c := w.rest[0]; c {
		case '\n':
			w.at.Line++
		case ' ', '\t', '\r', ',', ':':
		default:
			return c
		}
	}
}

func (w *jsonWalker) value(depth int) (*Node, error) {
	first := w.next()
	node := &Node{At: w.at}
	switch first {
	case '"':
		node.Kind, node.Text = String, w.quoted()
	case '[':
		node.Kind = List
		return node, w.children(node, depth+1)
	case '{':
		node.Kind = Map
		return node, w.children(node, depth+1)
	default:
		end := strings.IndexAny(w.rest, ",]} \t\r\n")
		if end < 0 {
			end = len(w.rest)
		}
		if first != 'n' {
			node.Kind, node.Text = Bare, w.rest[:end]
		}
		w.rest = w.rest[end:]
	}
	return node, nil
}

func (w *jsonWalker) quoted() string {
	end, escaped := 1, false
	for ; w.rest[end] != '"'; end++ {
		if w.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	literal := w.rest[:end+1]
	w.rest = w.rest[end+1:]
	if !escaped {
		return literal[1:end]
	}
	var text string
	_ = json.Unmarshal([]byte(literal), &text) // it is valid
	return text
}

func (w *jsonWalker) children(parent *Node, depth int) error {
	if depth > source.MaxDepth {
		return w.at.Errorf("the document is nested more than %d deep", source.MaxDepth)
	}
	for w.rest = w.rest[1:]; w.next() != ']' && w.next() != '}'; {
		var key string
		if parent.Kind == Map {
			key = w.quoted()
		}
		child, err := w.value(depth)
		if err != nil {
			return err
		}
		child.Key = key
		parent.Children = append(parent.Children, child)
	}
	w.rest = w.rest[1:]
	return nil
}
