// Package yamldoc reads YAML into plain trees that keep their positions and the text of their scalars.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/aliasdata"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size of the largest file that is read.
const MaxSize = 16 << 20

// pieceSize is the least that is worth parsing on a core of its own.
const pieceSize = 16 << 10

// Error is a fault at a place in the file.
type Error struct {
	Line, Column int
	Message      string
}

func (e Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

// Parse returns the root of each document that is not empty. The trees hold only scalars, sequences
// and mappings with distinct scalar keys: aliases and merge keys are expanded. A document with an error
// is left out, as is all that follows a syntax error.
// The only explicit tags allowed are YAML's own for text, numbers and the like, and extraTags.
func Parse(data []byte, extraTags ...string) ([]*yaml.Node, []Error) {
	if len(data) > MaxSize {
		return nil, []Error{{1, 1, fmt.Sprintf("the file is past the size limit of %d MiB", MaxSize>>20)}}
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, []Error{{1, 1, err.Error()}}
	}
	if !utf8.Valid(data) {
		line := 1 + slices.IndexFunc(bytes.Split(data, []byte("\n")), func(line []byte) bool { return !utf8.Valid(line) })
		return nil, []Error{{line, 1, "this line is not UTF-8; save the file in that encoding"}}
	}
	// The parser reads YAML 1.2, but refuses a file that says so.
	if bytes.HasPrefix(data, []byte("%YAML 1.2")) {
		copy(data, "%YAML 1.1")
	}
	var (
		documents []*yaml.Node
		expander  = expander{extraTags: extraTags}
	)
	for _, piece := range parsePieces(data) {
		expander.linesBefore = piece.linesBefore
		for _, root := range piece.roots {
			if document, ok := expander.document(root); ok && !IsNull(document) {
				documents = append(documents, document)
			}
		}
		if piece.err != nil {
			expander.errors = append(expander.errors, syntaxError(data, piece.err))
		}
	}
	return documents, expander.errors
}

// A piece is a run of whole documents.
type piece struct {
	data        []byte
	linesBefore int
	roots       []*yaml.Node
	err         error
}

func (p *piece) parse() {
	// An anchor serves all later documents of its file.
	anchors, _ := aliasdata.New() // only options can make it fail
	loader, err := yaml.NewLoader(bytes.NewReader(p.data), yaml.WithPlugin(anchors))
	if p.err = err; err != nil {
		return
	}
	for {
		var document yaml.Node
		if err := loader.Load(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				p.err = err
			}
			return
		}
		p.roots = append(p.roots, document.Content...)
	}
}

// parsePieces parses a long file on all cores. A line of "---" starts a document wherever it stands,
// so pieces that all parse mean what the whole does.
func parsePieces(data []byte) []*piece {
	pieces := split(data, max(pieceSize, len(data)/runtime.GOMAXPROCS(0)))
	var group sync.WaitGroup
	for _, p := range pieces[1:] {
		group.Go(p.parse)
	}
	pieces[0].parse()
	group.Wait()
	for _, p := range pieces {
		if p.err != nil && len(pieces) > 1 {
			whole := &piece{data: data}
			whole.parse()
			return []*piece{whole}
		}
	}
	return pieces
}

func split(data []byte, size int) []*piece {
	var pieces []*piece
	lines := 0
	for len(data) > size {
		next := bytes.Index(data[size:], []byte("\n---\n"))
		if next < 0 {
			break
		}
		head := data[:size+next+1]
		pieces = append(pieces, &piece{data: head, linesBefore: lines})
		lines += bytes.Count(head, []byte("\n"))
		data = data[len(head):]
	}
	return append(pieces, &piece{data: data, linesBefore: lines})
}

// syntaxError adds the likely cause to the parser's message, which speaks of its own states.
func syntaxError(data []byte, err error) Error {
	var cause *yaml.LoadError
	if !errors.As(err, &cause) {
		return Error{1, 1, "invalid YAML: " + err.Error()}
	}
	fault := Error{max(cause.Mark.Line, 1), max(cause.Mark.Column, 1), "invalid YAML: " + cause.Message}
	var line string
	if lines := strings.SplitN(string(data), "\n", fault.Line+1); len(lines) >= fault.Line {
		line = lines[fault.Line-1]
	}
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		fault.Message = "invalid YAML: a tab indents this line; use spaces"
	case strings.Contains(string(data), noBreakSpace):
		before, _, _ := strings.Cut(string(data), noBreakSpace)
		first := 1 + strings.Count(before, "\n")
		fault.Message += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", first)
	case strings.HasPrefix(line, "```"):
		fault.Message = "invalid YAML: this line is a Markdown fence; delete it"
	case strings.Contains(line, "{{"):
		fault.Message += "; " + quotePlaceholder
	case strings.Count(line, "[") > 1:
		fault.Message += `; inside [ ], quote each reference: ["Package[nginx]"]`
	}
	return fault
}

const (
	quotePlaceholder = `quote a value that starts with a placeholder: "{{ host }}"`
	// noBreakSpace comes with text that is pasted from a web page.
	noBreakSpace = "\u00a0"
)
