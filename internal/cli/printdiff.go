package cli

import (
	"fmt"
	"io"
	"strings"

	"kedge/internal/terminal"
)

// printDiff prints a unified diff, escaped and coloured, with indent before each line.
func printDiff(out io.Writer, painter terminal.Painter, indent, diff string) {
	for line := range strings.Lines(diff) {
		style := terminal.Plain
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			style = terminal.Dim
		case line[0] == '@':
			style = terminal.Cyan
		case line[0] == '+':
			style = terminal.Green
		case line[0] == '-':
			style = terminal.Red
		}
		fmt.Fprintln(out, indent+painter.Paint(style, terminal.Text(strings.TrimSuffix(line, "\n"))))
	}
}
