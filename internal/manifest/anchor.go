package manifest

import "kedge/internal/schema"

// Anchor says where in a file something new goes. At most one field is set, to a valid regular expression.
type Anchor struct {
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

var (
	beforeField = &schema.Field{Name: "before", Kind: schema.TextOf(expression), About: "A regular expression. If it is new, it goes before the first line that matches."}
	afterField  = &schema.Field{Name: "after", Kind: schema.TextOf(expression), About: "A regular expression. If it is new, it goes after the last line that matches."}
)

func anchor(v schema.Values) Anchor { return Anchor{Before: v.Text("before"), After: v.Text("after")} }

func checkAnchor(v schema.Values) error {
	if v.Count("before", "after") > 1 {
		return schema.FieldError{Slot: "after", Message: "has both before and after"}
	}
	return nil
}
