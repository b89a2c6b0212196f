package values

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"kedge/internal/protocol"
)

// Mask stands in for a secret.
const Mask = "***REDACTED***"

// Redactor hides secrets in text, also when they are escaped, encoded or split into lines.
// It is safe for concurrent use, and a nil one hides nothing. Redact before truncating.
type Redactor struct {
	matcher func() *matcher
}

// NewRedactor returns nil when there are no secrets. The work of building waits for the first text.
func NewRedactor(secrets ...string) *Redactor {
	if len(secrets) == 0 {
		return nil
	}
	secrets = slices.Clone(secrets)
	return &Redactor{sync.OnceValue(func() *matcher {
		patterns := []string{Mask} // so that redacting twice changes nothing more
		for _, secret := range secrets {
			patterns = append(patterns, forms(secret)...)
		}
		return newMatcher(patterns)
	})}
}

// String replaces each run of secret text by one Mask.
func (r *Redactor) String(text string) string {
	if r == nil || text == "" {
		return text
	}
	hits := append(r.matcher().find(text), r.matcher().findWrapped(text, 0)...)
	if strings.Contains(text, "\n+") || strings.Contains(text, "\n-") { // perhaps a diff
		hits = append(hits, r.matcher().findWrapped(text, 1)...)
	}
	if len(hits) == 0 {
		return text
	}
	slices.SortFunc(hits, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for i, hit := range hits {
		if i == 0 || hit.start > done {
			out.WriteString(text[done:hit.start])
			out.WriteString(Mask)
		}
		done = max(done, hit.end)
	}
	out.WriteString(text[done:])
	return out.String()
}

// Error redacts the message of err. The result still matches the same errors.Is targets, but unwraps to nothing.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	if message := r.String(err.Error()); message != err.Error() {
		return &redactedError{message, err}
	}
	return err
}

type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string        { return e.message }
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }

// Diff redacts an account of changes. One that is a JSON object or array stays valid JSON.
func (r *Redactor) Diff(diff string) string {
	if r == nil || diff == "" || diff[0] != '{' && diff[0] != '[' || !json.Valid([]byte(diff)) {
		return r.String(diff)
	}
	var out strings.Builder
	decoder := json.NewDecoder(strings.NewReader(diff))
	decoder.UseNumber()
	done := 0
	for {
		before := int(decoder.InputOffset())
		token, err := decoder.Token()
		if err != nil {
			return out.String() + diff[done:]
		}
		text, _ := token.(string)
		if number, ok := token.(json.Number); ok {
			text = number.String()
		}
		if redacted := r.String(text); redacted != text {
			start := len(diff) - len(strings.TrimLeft(diff[before:], ",: \t\r\n"))
			out.WriteString(diff[done:start])
			out.WriteString(jsonString(redacted))
			done = int(decoder.InputOffset())
		}
	}
}

// Texts redacts the free text of each unit in place, and leaves the refs, which are keys.
func (r *Redactor) Texts(units []protocol.Unit) {
	for i := range units {
		unit := &units[i]
		unit.Reason, unit.Diff, unit.Kept = r.String(unit.Reason), r.Diff(unit.Diff), r.String(unit.Kept)
	}
}

// Units is Texts for units whose refs may hold a secret, as Salt's and Ansible's can. It redacts those too.
func (r *Redactor) Units(units []protocol.Unit) {
	if r == nil {
		return
	}
	r.Texts(units)
	for i := range units {
		unit := &units[i]
		unit.Ref, unit.Triggers = r.String(unit.Ref), slices.Clone(unit.Triggers)
		for j, trigger := range unit.Triggers {
			unit.Triggers[j] = r.String(trigger)
		}
	}
}

// Pass redacts in place a pass's units, its leftovers and what was not undone.
func (r *Redactor) Pass(pass *protocol.Pass) {
	r.Units(pass.Resources)
	r.Remarks(pass)
}

// Remarks redacts in place a pass's leftovers and what was not undone.
func (r *Redactor) Remarks(pass *protocol.Pass) {
	for i := range pass.Leftovers {
		leftover := &pass.Leftovers[i]
		leftover.Ref, leftover.Reason = r.String(leftover.Ref), r.String(leftover.Reason)
	}
	for i := range pass.NotUndone {
		remnant := &pass.NotUndone[i]
		remnant.Ref, remnant.Reason = r.String(remnant.Ref), r.String(remnant.Reason)
	}
}
