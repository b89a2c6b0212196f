package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"kedge/internal/terminal"
)

// page gathers the lines of a result for people. It escapes all that it is given.
type page struct {
	out     io.Writer
	painter terminal.Painter
	text    strings.Builder
}

func newPage(out io.Writer) *page { return &page{out: out, painter: terminal.PainterFor(out)} }

// add continues the current line.
func (p *page) add(style terminal.Style, format string, args ...any) {
	p.text.WriteString(p.painter.Paint(style, terminal.Line(fmt.Sprintf(format, args...))))
}

// line is add for the last part of a line.
func (p *page) line(style terminal.Style, format string, args ...any) {
	p.add(style, format, args...)
	p.blank()
}

func (p *page) blank() { p.text.WriteByte('\n') }

// field adds "name: value" and a note. Text of several lines follows below.
func (p *page) field(indent string, style terminal.Style, name string, value any, note string) {
	text, isText := value.(string)
	multiline := isText && strings.Contains(text, "\n")
	switch {
	case multiline:
		p.add(style, "%s%s: |", indent, name)
	case isText && text != "":
		p.add(style, "%s%s: %s", indent, name, text)
	default:
		p.add(style, "%s%s: %s", indent, name, compactJSON(value))
	}
	if note != "" {
		p.add(terminal.Dim, "  # %s", note)
	}
	p.blank()
	if multiline {
		for line := range strings.Lines(text) {
			p.text.WriteString(indent + "  " + p.painter.Paint(style, terminal.Text(strings.TrimSuffix(line, "\n"))) + "\n")
		}
	}
}

func compactJSON(value any) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // fields have JSON's types
	return strings.TrimSpace(encoded.String())
}

func (p *page) table(header []string, rows [][]terminal.Cell) {
	_ = terminal.Table(&p.text, p.painter, header, rows) // it writes to memory
}

// unchecked names the keys that a command could not know.
func (p *page) unchecked(keys []string) {
	if len(keys) > 0 {
		p.line(terminal.Yellow, "Not checked: %s. Give them with --values, --facts or --label.", strings.Join(keys, ", "))
	}
}

func (p *page) print() error {
	_, err := io.WriteString(p.out, p.text.String())
	return err
}
