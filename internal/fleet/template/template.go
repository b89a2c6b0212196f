// Package template renders the placeholders and templates of a fleet repository.
//
// The syntax is Go's, read by text/template/parse. The evaluation is this package's own, because a
// fleet needs what text/template cannot give: data that is not known yet, a list of all that a template
// can read before it runs, and a bound on its work.
package template

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/template/parse"
)

// The roots that a template can read.
const (
	Host    = "host"
	Labels  = "labels"
	Values  = "values"
	Facts   = "facts"
	Secrets = "secrets"
	Item    = "item"
	// These are a module's.
	Name   = "name"
	Params = "params"
	Locals = "locals"
)

var roots = []string{Host, Labels, Values, Facts, Secrets, Item, Name, Params, Locals}

// Ref is a place in the data, such as values.nginx.port. Root is empty for one that starts at a
// variable or the dot. Labels and secrets are flat, so they have one key, which may hold dots.
type Ref struct {
	Root string
	Keys []string
	// OnlyWritten means that the template writes the value out, and decides nothing by it.
	OnlyWritten bool
	// NamesSecret means that the template reads the secret whose name is there.
	NamesSecret bool
}

func (r Ref) String() string { return strings.Join(append([]string{r.Root}, r.Keys...), ".") }

// Error is a fault at a place in a template's text.
type Error struct {
	Line, Column int
	Err          error
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %v", e.Line, e.Column, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Template is parsed text. It is safe for concurrent use.
type Template struct {
	// Refs lists all that the template may read, whichever branches it takes.
	Refs []Ref

	Source string

	body statement
	// only is the template's one action, if it has nothing else.
	only expression
}

// Has reports whether text holds anything to render.
func Has(text string) bool { return strings.Contains(text, "{{") }

// Parse reads a template. Its error is an *Error.
func Parse(source string) (*Template, error) {
	if len(source) > MaxSize {
		return nil, &Error{1, 1, fmt.Errorf("the template is past the size %w of %d MiB", ErrLimit, MaxSize>>20)}
	}
	tree, trees := parse.New(""), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(maskKeys(source), "", "", trees); err != nil {
		// The parser has no typed error: it writes "template: :LINE: message".
		number, message, _ := strings.Cut(strings.TrimPrefix(err.Error(), "template: :"), ": ")
		line, _ := strconv.Atoi(number)
		if message == "unexpected EOF" {
			message = "an {{ end }} is missing"
		}
		return nil, &Error{max(line, 1), 1, errors.New(message)}
	}
	return compile(source, tree, trees)
}

// Render writes the template out. Its error is an *Error.
func (t *Template) Render(scope *Scope) (string, error) {
	state := state{Scope: scope}
	if err := t.body(&state, nil); err != nil {
		return "", err
	}
	return state.out.String(), nil
}

// Value is Render, except that a template of one action keeps the type of what that yields.
func (t *Template) Value(scope *Scope) (any, error) {
	if t.only == nil {
		return t.Render(scope)
	}
	value, err := t.only(&state{Scope: scope}, nil)
	scope.noteWithin(value)
	return scope.yield(value, 0), err
}

// errorAt places an error, unless it has a place already.
func (t *Template) errorAt(offset parse.Pos, err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	before := t.Source[:offset]
	return &Error{1 + strings.Count(before, "\n"), len(before) - strings.LastIndexByte(before, '\n'), err}
}

// maskKeys lets keys hold "-" and "/" and start with a digit, which Go's lexer does not. It turns
// values.a-b.c into values._____, so that the keys can be read from the same place in the source.
func maskKeys(source string) string {
	masked := []byte(source)
	inAction := false
	for i := 0; i < len(source); i++ {
		switch rest := source[i:]; {
		case !inAction:
			next := strings.Index(rest, "{{")
			if next < 0 {
				return string(masked)
			}
			i, inAction = i+next+1, true
		case strings.HasPrefix(rest, "}}"):
			inAction = false
		case strings.HasPrefix(rest, "/*"):
			i += max(strings.Index(rest, "*/"), 0)
		case strings.IndexByte("\"'`", rest[0]) >= 0:
			quoted, err := strconv.QuotedPrefix(rest)
			if err != nil {
				return string(masked)
			}
			i += len(quoted) - 1
		case rest[0] == '.':
			for ; i+1 < len(source) && isKeyByte(source[i+1]); i++ {
				masked[i+1] = '_'
			}
		case isKeyByte(rest[0]) || rest[0] == '$':
			// A name ends at its first dot, and a number such as 1.5 does not.
			number := rest[0] == '-' || isDigit(rest[0])
			for i+1 < len(source) && isKeyByte(source[i+1]) && (number || source[i+1] != '.') {
				i++
			}
		}
	}
	return string(masked)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isKeyByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c >= 0x80 || strings.IndexByte("_-/.", c) >= 0
}
