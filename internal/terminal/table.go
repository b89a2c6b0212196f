package terminal

import (
	"bufio"
	"io"
	"strings"
	"unicode/utf8"
)

// Cell is one value of a table.
type Cell struct {
	Text  string
	Style Style
}

// Cells makes an unstyled row.
func Cells(texts ...string) []Cell {
	row := make([]Cell, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	return row
}

// Table prints aligned columns under an optional header, escaping every cell.
// text/tabwriter would count colour codes as width.
func Table(w io.Writer, painter Painter, header []string, rows [][]Cell) error {
	if len(header) > 0 {
		top := Cells(header...)
		for i := range top {
			top[i].Style = Dim
		}
		rows = append([][]Cell{top}, rows...)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Line(cell.Text)))
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			text := Line(cell.Text)
			line.WriteString(painter.Paint(cell.Style, text))
			line.WriteString(strings.Repeat(" ", widths[i]-utf8.RuneCountInString(text)+2))
		}
		_, _ = out.WriteString(strings.TrimRight(line.String(), " ") + "\n") // Flush reports it
	}
	return out.Flush()
}
