package manifest

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"strconv"
	"strings"

	"kedge/internal/schema"
)

// Line is one line in a file whose other lines belong to somebody else.
type Line struct {
	Path   string `json:"path"`
	Absent bool   `json:"absent,omitempty"`
	Line   string `json:"line,omitempty"`
	// Match is a valid regular expression for the line to replace.
	Match string `json:"match,omitempty"`
	// Section is the part of the file that the line belongs to: empty means the top, and nil that it is not said.
	Section *string `json:"section,omitempty"`
	// Replace, if set, takes the place of what Match matches in each line. There is then no Line.
	Replace *string `json:"replace,omitempty"`
	Anchor
	Validation
}

var lineDefinition = Definition{
	About: "One line in a file that is otherwise left alone.",
	Fields: []*schema.Field{
		stateField, filePathField,
		{Name: "line", Kind: schema.TextOf(schema.FilledLine), About: "The whole line.", Flags: schema.Identity | schema.MaySecret},
		{Name: "match", Kind: schema.TextOf(expression), About: "A regular expression for the line to replace.", Flags: schema.Identity},
		{Name: "section", Kind: schema.TextOf(sectionName), About: "An INI section's name, or the line that opens a Match or Host block. Empty is the top of the file.", Flags: schema.Identity},
		{Name: "replace", Kind: schema.TextOf(schema.OneLine), About: "Takes the place of what match matches, in every line. ${1} is a group.", Flags: forRemoval},
		beforeField, afterField, validateEditField,
	},
	check: checkLine,
	build: func(v schema.Values) Desired {
		return &Line{
			Path: v.Text("path"), Absent: v.Absent(), Line: v.Text("line"), Match: v.Text("match"), Section: schema.Optional[string](v, "section"),
			Replace: schema.Optional[string](v, "replace"), Anchor: anchor(v), Validation: validation(v),
		}
	},
}

// Footprint implements Desired.
func (d *Line) Footprint() Footprint {
	f := Footprint{Target: Target{Type: TypeLine, Name: d.Path}, Absent: d.Absent, Path: d.Path, Form: FormEdit, Validation: d.Validation}
	within := ""
	if d.Section != nil {
		within = "section " + strconv.Quote(*d.Section) + " "
	}
	if d.Line != "" {
		f.Target.Detail = within + "line " + d.Line
	}
	if d.Match != "" && !d.Absent {
		if d.Line != "" {
			f.Alias = f.Target
		}
		f.Target.Detail = within + "match " + d.Match
	}
	if d.Replace != nil {
		f.Alias = f.Target
		f.Target.Detail += "\nreplace " + *d.Replace
	}
	return f
}

// Aspects implements Desired.
func (d *Line) Aspects() []string {
	return []string{AspectExists}
}

func checkLine(v schema.Values) error {
	if v["replace"] != nil {
		return checkReplace(v)
	}
	if v["line"] == nil && (!v.Absent() || v["match"] == nil) {
		return schema.Incomplete("desired.line")
	}
	return checkAnchor(v)
}

func sectionName(text string) (string, error) {
	if strings.HasPrefix(text, "[") {
		return "", schema.MustBe("a section's name without its brackets", text)
	}
	return schema.OneLine(text)
}

func expression(text string) (string, error) {
	_, err := syntax.Parse(text, syntax.Perl)
	if fault, invalid := errors.AsType[*syntax.Error](err); invalid {
		return "", schema.MustBe(fmt.Sprintf("a regular expression (%s)", fault.Code), text)
	}
	return schema.FilledLine(text)
}
