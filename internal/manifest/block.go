package manifest

import (
	"slices"
	"strings"

	"kedge/internal/schema"
)

// Block is the lines between two marks, in a file whose other lines belong to somebody else.
type Block struct {
	Path   string `json:"path"`
	Absent bool   `json:"absent,omitempty"`
	// Begin and End are the lines that mark it, with no white space at their ends.
	Begin string `json:"begin"`
	End   string `json:"end"`
	// Content is not stored, as the marks are enough to take it away.
	Content string `json:"-"`
	Anchor
	Validation
}

// markWord stands for BEGIN and END in a marker.
const markWord = "{mark}"

var blockDefinition = Definition{
	About: "The lines between two marks, in a file that is otherwise left alone.",
	Fields: []*schema.Field{
		stateField, filePathField,
		{Name: "content", Kind: schema.TextOf(textLines), About: "The lines between the marks.", Flags: schema.Required},
		{
			Name: "marker", Kind: schema.TextOf(schema.FilledLine), Flags: schema.Named | schema.Identity,
			About: "NAME in the mark # BEGIN kedge NAME, if not the resource's name. Or the whole mark, with {mark} for BEGIN and END.",
		},
		beforeField, afterField, validateEditField,
	},
	check: checkBlock,
	build: func(v schema.Values) Desired { return buildBlock(v) },
}

func buildBlock(v schema.Values) *Block {
	marker := strings.TrimSpace(v.Text("marker"))
	if !strings.Contains(marker, markWord) {
		marker = "# " + markWord + " kedge " + marker
	}
	content := v.Text("content")
	if hashed := schema.Get[*Content](v, "content"); hashed != nil {
		data, _ := hashed.Bytes() // it is in memory
		content = string(data)
	}
	return &Block{
		Path: v.Text("path"), Absent: v.Absent(), Content: content, Anchor: anchor(v), Validation: validation(v),
		Begin: strings.ReplaceAll(marker, markWord, "BEGIN"), End: strings.ReplaceAll(marker, markWord, "END"),
	}
}

// Lines is the content, without a byte order mark and the lines' endings.
func (d *Block) Lines() (lines []string) {
	for line := range strings.Lines(strings.TrimPrefix(d.Content, "\ufeff")) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// Footprint implements Desired.
func (d *Block) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeBlock, Name: d.Path, Detail: d.Begin}, Absent: d.Absent, Path: d.Path, Form: FormEdit, Validation: d.Validation}
}

// Aspects implements Desired.
func (d *Block) Aspects() []string {
	return []string{AspectExists}
}

func checkBlock(v schema.Values) error {
	block := buildBlock(v)
	if slices.ContainsFunc(block.Lines(), func(line string) bool {
		line = strings.TrimSpace(line)
		return line == block.Begin || line == block.End
	}) {
		return schema.FieldError{Slot: "content", Message: "has one of its own marks in its content"}
	}
	return checkAnchor(v)
}

func textLines(text string) (string, error) {
	if strings.Contains(text, "\x00") {
		return "", schema.MustBe("text without NUL", text)
	}
	return text, nil
}
