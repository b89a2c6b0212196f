package tree

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// JSON parses a file that holds one JSON value.
func JSON(file, text string) (*Node, error) {
	p := &jsonParser{decoder: json.NewDecoder(strings.NewReader(text)), text: text, at: boundary.Position{File: file, Line: 1}}
	p.decoder.UseNumber()
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if _, err := p.token(); !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, p.at.Errorf("cannot read JSON: more follows the document")
	}
	return root, nil
}

type jsonParser struct {
	decoder *json.Decoder
	text    string
	// at is the position of the byte at offset.
	at     boundary.Position
	offset int
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	offset := int(p.decoder.InputOffset())
	p.at.Line += strings.Count(p.text[p.offset:offset], "\n")
	p.offset = offset
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, p.at.Errorf("cannot read JSON: %w", err)
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*Node, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := &Node{At: p.at}
	switch token := token.(type) {
	case string:
		node.Kind, node.Text = String, token
	case json.Number:
		node.Kind, node.Text = Bare, token.String()
	case bool:
		node.Kind, node.Text = Bare, strconv.FormatBool(token)
	case json.Delim:
		node.Kind = List
		if token == '{' {
			node.Kind = Map
		}
		err = p.children(node, depth+1)
	}
	return node, err
}

func (p *jsonParser) children(parent *Node, depth int) error {
	if depth > source.MaxDepth {
		return tooDeep(p.at)
	}
	for p.decoder.More() {
		var key string
		if parent.Kind == Map {
			token, err := p.token()
			if err != nil {
				return err
			}
			key, _ = token.(string) // the decoder allows nothing else here
		}
		child, err := p.value(depth)
		if err != nil {
			return err
		}
		child.Key = key
		parent.Children = append(parent.Children, child)
	}
	_, err := p.token()
	return err
}

func tooDeep(at boundary.Position) error {
	return at.Errorf("the document is nested more than %d deep", source.MaxDepth)
}
