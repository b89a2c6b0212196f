package plain

import (
	"strings"

	"kedge/internal/boundary"
)

// Blocks reads a provisioning record made of blocks like this, on one line or on several:
//
//	resource machine "web" { size = "small"  package.nginx = 1.22.1 }
func Blocks(file, data string) (boundary.Record, error) {
	s, b := newScanner(file, data), newBuilder(data)
	for s.more() {
		opened := s.at
		prefix, ok := s.blockHeader()
		if !ok {
			return boundary.Record{}, opened.Errorf(`expected resource TYPE "NAME" { KEY = VALUE ... }, with only letters, digits, _, - and . in TYPE and NAME`)
		}
		if err := s.blockBody(b, prefix, opened); err != nil {
			return boundary.Record{}, err
		}
	}
	return b.finish(file), nil
}

// blockHeader reads up to the opening brace, and returns what the block's items start with.
func (s *scanner) blockHeader() (prefix string, ok bool) {
	if s.name("") != "resource" {
		return "", false
	}
	for range 2 {
		s.more()
		quoted := s.accept(`"`)
		label := s.name(".")
		if label == "" || quoted && !s.accept(`"`) {
			return "", false
		}
		prefix += label + "."
	}
	return prefix, s.more() && s.accept("{")
}

func (s *scanner) blockBody(b *builder, prefix string, opened boundary.Position) error {
	for s.more() {
		if s.accept("}") {
			return nil
		}
		if s.accept(",") || s.accept(";") {
			continue
		}
		if rest, found := strings.CutPrefix(s.rest, "resource "); found && !strings.HasPrefix(strings.TrimLeft(rest, spaces), "=") {
			break
		}
		at := s.at
		key, err := s.key()
		if err != nil {
			return err
		}
		value, err := s.value("the value of "+key, spaces+"\n\"{}[]=#,;")
		if err != nil {
			return err
		}
		b.define(prefix+key, value, at)
	}
	return opened.Errorf("the block is never closed")
}
