// Package terminal prints for people and for scripts, and keeps other people's text from acting on a terminal.
package terminal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text escapes everything in s that a terminal would act on, except newlines and tabs.
func Text(s string) string { return escape(s, "\n\t") }

// Line is Text for places that hold one line.
func Line(s string) string { return escape(s, "") }

func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}

func escape(s, allowed string) string {
	acts := func(r rune) bool { return isControl(r) && !strings.ContainsRune(allowed, r) }
	if utf8.ValidString(s) && !strings.ContainsFunc(s, acts) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if acts(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Style is an SGR code.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Painter colours text when it is true, and leaves it alone when it is false.
type Painter bool

// PainterFor colours only on a terminal, and honours NO_COLOR.
func PainterFor(w io.Writer) Painter { return Painter(Is(w) && os.Getenv("NO_COLOR") == "") }

// Paint styles text that is already escaped.
func (p Painter) Paint(style Style, text string) string {
	if !p || style == Plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Is reports whether a reader or writer is a terminal that can move its cursor.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Height is the number of rows of a terminal, and 0 for anything else.
func Height(stream any) (rows int) {
	if file, ok := stream.(*os.File); ok {
		_, rows, _ = term.GetSize(int(file.Fd()))
	}
	return rows
}

// JSON prints a result for scripts. It also escapes the controls that JSON allows and a terminal acts on.
func JSON(w io.Writer, result any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	var err error
	if raw, is := result.(json.RawMessage); is {
		err = json.Indent(&encoded, append(bytes.TrimSpace(raw), '\n'), "", "  ") // the encoder would compact it first
	} else {
		err = encoder.Encode(result)
	}
	if err != nil {
		return err
	}
	out, text := bufio.NewWriter(w), encoded.Bytes()
	for {
		at := bytes.IndexFunc(text, func(r rune) bool { return r > '~' && isControl(r) })
		if at < 0 {
			_, _ = out.Write(text) // Flush reports it
			return out.Flush()
		}
		control, size := utf8.DecodeRune(text[at:])
		fmt.Fprintf(out, `%s\u%04x`, text[:at], control)
		text = text[at+size:]
	}
}
