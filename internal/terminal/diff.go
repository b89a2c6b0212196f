package terminal

import (
	"fmt"
	"io"
	"strings"
)

// Diff prints a unified diff, escaped and coloured, with indent before each line.
func Diff(out io.Writer, painter Painter, indent, diff string) {
	for line := range strings.Lines(diff) {
		style := Plain
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			style = Dim
		case line[0] == '@':
			style = Cyan
		case line[0] == '+':
			style = Green
		case line[0] == '-':
			style = Red
		}
		fmt.Fprintln(out, indent+painter.Paint(style, Text(strings.TrimSuffix(line, "\n"))))
	}
}
