// Package source turns files and encoded blobs into text, within bounds.
package source

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kedge/internal/boundary"
)

// The limits of every record.
const (
	MaxBytes = 256 << 20
	MaxDepth = 200
)

// Hole takes the place of a piece of text that is not known until apply, so that the rest can be read.
// It is a plain word to YAML and to a shell.
const Hole = "__kedge_unknown__"

// UntilApply is the reason to give for a value with a Hole.
const UntilApply = "the value is not known until apply"

// HasHole reports whether part of a text is unknown.
func HasHole(text string) bool { return strings.Contains(text, Hole) }

// Locator finds a line of a text, counted from 1, in the file that it came from.
type Locator func(line int) boundary.Position

// In locates a text that is the whole of a file.
func In(file string) Locator {
	return func(line int) boundary.Position { return boundary.Position{File: file, Line: line} }
}

// At locates every line of a text in one place.
func At(at boundary.Position) Locator { return func(int) boundary.Position { return at } }

// From locates a text that starts on a later line of this one.
func (l Locator) From(first int) Locator {
	return func(line int) boundary.Position { return l(first + line - 1) }
}

// Read returns the bytes of a file.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		var data string
		if data, err = readAll(file, MaxBytes); err == nil {
			return data, nil
		}
	}
	if errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("%w: the limit is %d MiB", err, MaxBytes>>20)
	}
	if withPath := (*fs.PathError)(nil); errors.As(err, &withPath) {
		err = withPath.Err
	}
	return "", fmt.Errorf("cannot read %s: %w", path, err)
}

// Text removes what an editor may add: a byte order mark and carriage returns.
func Text(data string) string {
	// The decoders replace what is malformed, and never fail.
	text, _, _ := transform.String(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	return strings.ReplaceAll(text, "\r\n", "\n")
}

// Base64 decodes data that may be wrapped over several lines.
func Base64(data string) (string, error) {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(data), ""))
	return string(decoded), err
}

// Gunzip decompresses at most limit bytes.
func Gunzip(data string, limit int) (string, error) {
	reader, err := gzip.NewReader(strings.NewReader(data))
	if err != nil {
		return "", err
	}
	return readAll(reader, limit)
}

// ErrTooLarge means that a file, or what it decompresses to, is past its limit.
var ErrTooLarge = errors.New("it is too large")

func readAll(reader io.Reader, limit int) (string, error) {
	var data strings.Builder
	if _, err := io.Copy(&data, io.LimitReader(reader, int64(limit)+1)); err != nil {
		return "", err
	}
	if data.Len() > limit {
		return "", ErrTooLarge
	}
	return data.String(), nil
}

// These are generous, since TooDeep also counts what stands in strings and comments.
const (
	maxBrackets  = 10_000
	maxOperators = 100_000
)

// TooDeep finds the line on which open brackets, or the operators of that line, pile up enough to exhaust a
// recursive parser. It returns 0 if there is none.
func TooDeep(text string) (line int) {
	brackets, operators := 0, 0
	for i := range len(text) {
		switch text[i] {
		case '(', '[', '{':
			brackets++
		case ')', ']', '}':
			brackets = max(brackets-1, 0)
		case '?', '!', '-', '+', '*', '/', '%', '&', '|', '<', '>':
			operators++
		case '\n':
			operators = 0
		}
		if brackets > maxBrackets || operators > maxOperators {
			return strings.Count(text[:i], "\n") + 1
		}
	}
	return 0
}
