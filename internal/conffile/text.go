package conffile

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const blanks = " \t"

// span is a range of bytes.
type span struct{ start, end int }

func (s span) of(text string) string { return text[s.start:s.end] }

func replace(text string, at span, with string) string { return text[:at.start] + with + text[at.end:] }

func lineNumber(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}

func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

// nextLine is the offset after the ending of a line.
func nextLine(text string, offset int) int {
	if i := strings.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(text)
}

// lineEnd is the offset of the ending of a line.
func lineEnd(text string, offset int) int {
	return offset + len(chomp(text[offset:nextLine(text, offset)]))
}

func chomp(line string) string { return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") }

// skip is the first offset, from this one, of a byte that is not in set.
func skip(text string, offset int, set string) int {
	return len(text) - len(strings.TrimLeft(text[offset:], set))
}

// indentAt is the blanks that start the line of an offset.
func indentAt(text string, offset int) string {
	start := lineStart(text, offset)
	return text[start:skip(text, start, blanks)]
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// newline is the ending of a text's first line.
func newline(text string) string {
	if strings.HasSuffix(text[:nextLine(text, 0)], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// insertLines adds lines at the start of a line or the end of the text. Like deleteLines, it leaves a text
// that had no last newline without one, so that each undoes the other.
func insertLines(text string, offset int, lines ...string) string {
	ending := newline(text)
	if offset > 0 && text[offset-1] != '\n' {
		return text + ending + strings.Join(lines, ending)
	}
	return replace(text, span{offset, offset}, strings.Join(lines, ending)+ending)
}

// deleteLines removes the lines that a span touches.
func deleteLines(text string, at span) string {
	start, end := lineStart(text, at.start), nextLine(text, at.end)
	if !strings.HasSuffix(text[at.end:end], "\n") {
		return chomp(text[:start])
	}
	return text[:start] + text[end:]
}

// appendSection adds lines at the end, after a blank one.
func appendSection(text string, lines ...string) string {
	if text != "" {
		lines = append([]string{""}, lines...)
	}
	return insertLines(text, len(text), lines...)
}

// deleteSection undoes appendSection, for the lines that a span touches.
func deleteSection(text string, at span) string {
	at.start = lineStart(text, at.start)
	if next := nextLine(text, at.end); at.start == 0 && next < len(text) && lineEnd(text, next) == next {
		at.end = next
	} else if above := lineStart(text, max(at.start-1, 0)); lineEnd(text, above) == above {
		at.start = above
	}
	return deleteLines(text, at)
}

func commonPrefix(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// madeOf reports whether text is ASCII letters, digits and the extra characters, and not empty.
func madeOf(text, extra string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(extra, r)
	})
}

// quote writes a string in double quotes, with only the escapes that JSON, YAML and TOML share.
func quote(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch i := strings.IndexRune("\"\\\n\r\t", r); {
		case i >= 0:
			out.WriteString(`\` + `"\nrt`[i:i+1])
		case r <= 0xffff && !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// aboveHeader is where the top of a file takes a key: before the comments of the first header, and the blank
// lines above those. Comments at the very start are about the whole file.
func aboveHeader(text string, header int) int {
	over := func(offset int, is func(line string) bool) int {
		for offset > 0 && is(text[lineStart(text, offset-1):offset]) {
			offset = lineStart(text, offset-1)
		}
		return offset
	}
	header = lineStart(text, header)
	return over(cmp.Or(over(header, isComment), header), isBlank)
}

func isComment(line string) bool {
	line = strings.TrimLeft(line, blanks)
	return line != "" && (line[0] == '#' || line[0] == ';')
}

// pastBlock moves the place of a new line out from between the comments BEGIN x and END x, which mark lines
// that somebody else owns.
func pastBlock(text string, offset int) int {
	open := ""
	for at := 0; at < len(text) && (at < offset || open != ""); at = nextLine(text, at) {
		line := text[at:lineEnd(text, at)]
		if !isComment(line) {
			continue
		}
		words := strings.Trim(line, blanks+"#;")
		if name, begins := strings.CutPrefix(words, "BEGIN "); begins && at < offset {
			open = name
		} else if words == "END "+open {
			open, offset = "", max(offset, nextLine(text, at))
		}
	}
	return offset
}
