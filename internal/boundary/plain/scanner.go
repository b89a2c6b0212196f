// Package plain reads the four plain formats: provisioning in blocks, configuration in lines, the inventory
// and the list of changes.
package plain

import (
	"fmt"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// scanner splits a record into words. Its errors never quote the record, since any value may be a secret.
type scanner struct {
	rest string
	at   boundary.Position
}

func newScanner(file, data string) *scanner {
	return &scanner{rest: strings.ReplaceAll(source.Text(data), "\r", "\n"), at: boundary.Position{File: file, Line: 1}}
}

func (s *scanner) advance(n int) string {
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	s.at.Line += strings.Count(taken, "\n")
	return taken
}

// until takes everything before the first of some characters, or before the end.
func (s *scanner) until(stops string) string {
	n := strings.IndexAny(s.rest, stops)
	if n < 0 {
		n = len(s.rest)
	}
	return s.advance(n)
}

func (s *scanner) accept(token string) bool {
	found := strings.HasPrefix(s.rest, token)
	if found {
		s.advance(len(token))
	}
	return found
}

const spaces = " \t\u00a0"

func (s *scanner) skipSpaces() { s.rest = strings.TrimLeft(s.rest, spaces) }

// atLineEnd skips spaces and comments, and reports whether the line holds nothing else.
func (s *scanner) atLineEnd() bool {
	for s.skipSpaces(); strings.HasPrefix(s.rest, "/*"); s.skipSpaces() {
		end := strings.Index(s.rest[2:], "*/")
		if end < 0 {
			return false // no word starts like this, so the caller reports it
		}
		s.advance(end + 4)
	}
	if strings.HasPrefix(s.rest, "#") || strings.HasPrefix(s.rest, "//") {
		s.until("\n")
	}
	return s.rest == "" || s.rest[0] == '\n'
}

// more skips blank lines and comments, and reports whether anything is left.
func (s *scanner) more() bool {
	for s.atLineEnd() {
		if !s.accept("\n") {
			return false
		}
	}
	return true
}

// name takes a run of the characters that names are made of, and of extra ones.
func (s *scanner) name(extra string) string {
	n := strings.IndexFunc(s.rest, func(r rune) bool {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', r == '_', r == '-', r > '\u00a0':
			return false
		}
		return !strings.ContainsRune(extra, r)
	})
	if n < 0 {
		n = len(s.rest)
	}
	return s.advance(n)
}

// keyExtra admits paths, package names such as g++ and libc6:i386, and indexes.
const keyExtra = `./+:@~[]`

// key takes an attribute's name and the equals sign after it.
func (s *scanner) key() (string, error) {
	if strings.HasPrefix(s.rest, "/*") {
		return "", s.at.Errorf("the comment is never closed")
	}
	key := s.name(keyExtra)
	s.skipSpaces()
	if key == "" || !s.accept("=") {
		return "", s.at.Errorf("expected KEY = VALUE")
	}
	s.skipSpaces()
	return key, nil
}

// value takes a quoted text, which has no escapes, or a bare one that ends at a space or one of stops.
func (s *scanner) value(what, stops string) (string, error) {
	if s.accept(`"`) {
		value := s.until("\"\n")
		if !s.accept(`"`) {
			return "", s.at.Errorf("the quotes around %s are never closed", what)
		}
		return value, nil
	}
	if strings.IndexAny(s.rest[:min(len(s.rest), len("“"))], "'‘“") == 0 {
		return "", s.at.Errorf("%s is in the wrong quotes: use straight double ones", what)
	}
	value := s.until(stops)
	if value == "" {
		return "", s.at.Errorf("%s is missing", what)
	}
	return value, nil
}

// builder makes a record, and remarks on an item that it defines in two ways.
type builder struct {
	boundary.Record
	latest map[string]*boundary.Definition
}

func newBuilder(data string) *builder {
	return &builder{latest: make(map[string]*boundary.Definition, min(strings.Count(data, "="), 1<<17))}
}

// finish returns the record. An empty one is as likely a failed export as the truth, so it is flagged.
func (b *builder) finish(file string) boundary.Record {
	if len(b.Definitions) == 0 {
		b.Unknown = append(b.Unknown, boundary.Note{At: boundary.Position{File: file}, Text: "the record defines nothing"})
	}
	return b.Record
}

func (b *builder) define(item, value string, at boundary.Position) {
	if earlier := b.latest[item]; earlier != nil && earlier.Value != value {
		text := fmt.Sprintf("%s has another value on line %d; this later one counts", item, earlier.At.Line)
		b.Remarks = append(b.Remarks, boundary.Note{At: at, Text: text})
	}
	d := &boundary.Definition{Item: item, Value: value, At: at}
	b.latest[item] = d
	b.Definitions = append(b.Definitions, d)
}
