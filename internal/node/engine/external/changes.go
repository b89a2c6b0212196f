package external

import (
	"encoding/json"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/values"
)

// Changed marks a unit as one that the pass changed or, in a plan, would.
func (r *Run) Changed(unit *protocol.Unit) {
	unit.Action = protocol.ActionUpdate
	if r.Plan && unit.State == protocol.UnitConverged {
		unit.State = protocol.UnitDrifted
	}
}

// Changes renders a program's account of what it changed as compact JSON, or as nothing if it is empty.
func (r *Run) Changes(changes map[string]any) string {
	if len(changes) == 0 {
		return ""
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(values.MapStrings(changes, r.hideReplaced)) // it was decoded from JSON
	return strings.TrimSuffix(out.String(), "\n")
}

// hideReplaced masks the removed lines of a unified diff that holds a secret. They may hold the secret's
// previous value, which nobody knows any more.
func (r *Run) hideReplaced(text string) string {
	at := strings.Index(text, "\n@@ -")
	if at < 0 || r.program.redactor.String(text) == text {
		return text
	}
	var out strings.Builder
	out.WriteString(text[:at])
	for line := range strings.Lines(text[at:]) {
		if line[0] == '-' {
			line = "-" + values.Mask + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}
