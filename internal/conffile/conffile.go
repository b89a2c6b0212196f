// Package conffile edits some keys of a configuration file, and keeps every other byte. It does no I/O.
//
// Each edit is read back before it is returned, and refused unless the key is as declared and all others
// are as they were. No error quotes a value.
package conffile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// Format is a file's notation.
type Format string

// The formats.
const (
	INI  Format = "ini"
	JSON Format = "json"
	YAML Format = "yaml"
	TOML Format = "toml"
	Env  Format = "env"
	SSHD Format = "sshd"
	Flat Format = "flat"
)

// Syntax is how one file is written.
type Syntax struct {
	Format Format `json:"format"`
	// Separator stands between a key and its value. Flat needs it, and INI may have it.
	Separator string `json:"separator,omitempty"`
}

// Entry is a key and what is wanted of it.
type Entry struct {
	Key Key `json:"key"`
	// Value is a string, a bool, a Number, nil or a []any. Inside a list it may be a map[string]any too.
	Value any  `json:"value,omitempty"`
	Unset bool `json:"unset,omitempty"`
}

// Error is why a file cannot be read or edited.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

func errorAt(text string, offset int, format string, args ...any) error {
	return &Error{Line: lineNumber(text, offset), Cause: fmt.Sprintf(format, args...)}
}

// Origin is how a key was written. Machines store it, so its texts are bytes: a file need not be UTF-8.
type Origin struct {
	// Places is empty for a key that was not there.
	Places []Place `json:"places,omitempty"`
	// Hollow is the section or object that was there for the key, if that held nothing.
	Hollow *Hollow `json:"hollow,omitempty"`
}

// Place is the text of a value or, in a format of lines, that of a line and of the one before it.
type Place struct {
	Text  []byte `json:"text"`
	After []byte `json:"after,omitempty"`
}

// Hollow is an empty container, which the first Depth names of a key lead to.
type Hollow struct {
	Depth int    `json:"depth"`
	Text  []byte `json:"text,omitempty"`
}

// document is a parsed file. Its edits return the new text.
type document interface {
	holds(Entry) (bool, error)
	write(Entry) (string, error)
	origin(Key) (Origin, error)
	restore(Key, Origin) (string, error)
	// rest is the meaning of the file without a key, as a value for reflect.DeepEqual.
	rest(Key) any
}

const byteOrderMark = "\ufeff"

// parse adds a likely cause that nobody can see to the parser's error.
func (s Syntax) parse(text string) (document, error) {
	doc, err := s.read(text)
	if fault, is := errors.AsType[*Error](err); is && strings.Contains(text, "\u00a0") {
		fault.Cause += fmt.Sprintf("; line %d has a no-break space", lineNumber(text, strings.Index(text, "\u00a0")))
	}
	return doc, err
}

func (s Syntax) read(text string) (document, error) {
	switch s.Format {
	case JSON:
		return parseJSON(text)
	case YAML:
		return parseYAML(text)
	case TOML:
		return parseTOML(text)
	case INI, Env, SSHD, Flat:
		return parseLines(s.dialect(), text)
	}
	return nil, fmt.Errorf("unknown format %q", s.Format)
}

// dialect is nil for a format of trees.
func (s Syntax) dialect() dialect {
	switch s.Format {
	case INI:
		return ini{separator: s.Separator}
	case Env:
		return env{}
	case SSHD:
		return sshd{}
	case Flat:
		return flat{separator: s.Separator}
	}
	return nil
}

// Check says why no file of this syntax can hold an entry.
func (s Syntax) Check(e Entry) (err error) {
	if err = e.Key.check(); err == nil {
		if d := s.dialect(); d != nil {
			_, err = linesOf(d, e)
		} else if !e.Unset {
			err = checkTree(s.Format, e.Value)
		}
	}
	if err != nil {
		return fmt.Errorf("%s %w", e.Key, err)
	}
	return nil
}

// Canonical is the one spelling of all keys that the format takes for the same.
func (s Syntax) Canonical(key Key) Key {
	if d := s.dialect(); d != nil {
		return d.fold(key)
	}
	return key
}

// Apply returns the text with the entries in it, and the keys that it had to change.
func (s Syntax) Apply(text string, entries []Entry) (next string, changed []Key, err error) {
	mark, body := cutMark(text)
	doc, err := s.parse(body)
	if err != nil {
		return "", nil, err
	}
	for _, e := range entries {
		if err := s.Check(e); err != nil {
			return "", nil, err
		}
		right, err := doc.holds(e)
		if err != nil {
			return "", nil, err
		}
		if right {
			continue
		}
		edited, err := doc.write(e)
		if err != nil {
			return "", nil, err
		}
		if doc, err = s.readBack(doc, e.Key, body, edited); err != nil {
			return "", nil, err
		}
		if right, _ := doc.holds(e); !right {
			return "", nil, errorAt(body, commonPrefix(body, edited), "%s would not be read as declared here", e.Key)
		}
		body, changed = edited, append(changed, e.Key)
	}
	return mark + body, changed, nil
}

// Find says how a key is written, for Restore.
func (s Syntax) Find(text string, key Key) (Origin, error) {
	_, body := cutMark(text)
	doc, err := s.parse(body)
	if err != nil {
		return Origin{}, err
	}
	return doc.origin(key)
}

// Restore returns the text with a key as it was found. A section or object that is empty without the key
// goes too, unless it was found so.
func (s Syntax) Restore(text string, key Key, origin Origin) (string, error) {
	mark, body := cutMark(text)
	doc, err := s.parse(body)
	if err != nil {
		return "", err
	}
	edited, err := doc.restore(key, origin)
	if err == nil {
		_, err = s.readBack(doc, key, body, edited)
	}
	return mark + edited, err
}

func cutMark(text string) (mark, body string) {
	body = strings.TrimPrefix(text, byteOrderMark)
	return text[:len(text)-len(body)], body
}

func (s Syntax) readBack(old document, key Key, before, after string) (document, error) {
	doc, err := s.parse(after)
	if fault, is := errors.AsType[*Error](err); is {
		return nil, errorAt(before, commonPrefix(before, after), "an edit of %s here would break the file: %s", key, fault.Cause)
	}
	if err == nil && !reflect.DeepEqual(old.rest(key), doc.rest(key)) {
		err = errorAt(before, commonPrefix(before, after), "an edit of %s here would change another key too", key)
	}
	return doc, err
}
