package manifest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"kedge/internal/schema"
)

// Replacement rewrites the matched parts of a line.
type Replacement struct {
	*regexp.Regexp
	// Literals are the parts of the new text that lie around its references to groups.
	Literals []string
	template string
}

// Replacement reads a Line that has Replace. Only ${1} or ${name} of a group that exists is a reference, so
// that a password or a shell's variable in the new text stays as it is.
func (d *Line) Replacement() (Replacement, error) {
	pattern, err := regexp.Compile(d.Match)
	if err != nil {
		return Replacement{}, fmt.Errorf("cannot read match: %w", err)
	}
	r := Replacement{Regexp: pattern, Literals: []string{""}}
	for i, piece := range strings.Split(*d.Replace, "$") {
		switch group, rest, closed := strings.Cut(piece, "}"); {
		case i == 0:
			r.template, r.Literals[0] = piece, piece
		case closed && strings.HasPrefix(group, "{") && r.hasGroup(group[1:]):
			r.template, r.Literals = r.template+"$"+piece, append(r.Literals, rest)
		default:
			r.template += "$$" + piece
			r.Literals[len(r.Literals)-1] += "$" + piece
		}
	}
	return r, nil
}

func (r Replacement) hasGroup(name string) bool {
	number, err := strconv.Atoi(name)
	return r.SubexpIndex(name) >= 0 || err == nil && strconv.Itoa(number) == name && 0 <= number && number <= r.NumSubexp()
}

// Apply rewrites one line, which has no ending.
func (r Replacement) Apply(line string) string { return r.ReplaceAllString(line, r.template) }

func checkReplace(v schema.Values) error {
	switch {
	case v["match"] == nil:
		return schema.Incomplete("desired.match, for replace")
	case v.Absent() || v.Count("line", "before", "after") > 0:
		return schema.FieldError{Slot: "replace", Message: "has replace, which does not go with line, before, after or state: absent"}
	}
	line := &Line{Match: v.Text("match"), Replace: new(v.Text("replace"))}
	r, err := line.Replacement()
	for group := 1; err == nil && len(r.Literals) == 1 && group <= r.NumSubexp(); group++ {
		if n := strconv.Itoa(group); strings.Contains(*line.Replace, "$"+n) || strings.Contains(*line.Replace, `\`+n) {
			return schema.FieldError{Slot: "replace", Message: "seems to name a group in replace: write ${" + n + "}, or (?:…) in match if it is plain text"}
		}
	}
	return err
}
