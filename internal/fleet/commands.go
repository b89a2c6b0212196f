package fleet

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/shell"
	"kedge/internal/fleet/template"
	"kedge/internal/schema"
)

// readersOfInput are the fields whose commands are given the field input.
var readersOfInput = []string{"command", "get", "set", "remove"}

// isScript reports whether a shell reads the item of a setting that follows the given ones.
func (s *setting) isScript(before []string) bool {
	kind := s.field.Kind
	if s.field.Name == "input" {
		return slices.ContainsFunc(s.of.settings, func(other *setting) bool {
			command, _ := other.value.([]string)
			return slices.Contains(readersOfInput, other.field.Name) && shell.ReadsInput(strings.Fields(strings.Join(command, " ")))
		})
	}
	return kind.IsCommand && (s.shape == yaml.ScalarNode && kind == schema.Command || shell.ScriptFollows(before))
}

// evaluateItem is evaluate for the item of a setting that follows the given ones. It refuses a script in
// which the shell would interpret text from outside the repository.
func (r renderer) evaluateItem(s *setting, item text, before []string) (any, error) {
	if !s.isScript(before) {
		return r.evaluate(item)
	}
	unknown, secrets := len(r.scope.Unknown), len(r.secrets)
	r.scope.Locate, r.scope.Outside = true, nil
	value, err := r.evaluate(item)
	r.scope.Locate = false
	if code, isText := value.(string); isText && err == nil && len(r.scope.Outside) > 0 && !r.waits(unknown, secrets) {
		script := shell.Parse(code)
		if i := slices.IndexFunc(r.scope.Outside, func(span template.Span) bool { return !script.Literal(span.Start, span.End) }); i >= 0 {
			r.refusals.addError(s.at, fmt.Errorf("the shell would interpret %s in %s; write it with shellQuote and outside other quotes, or with shellCode if it is code",
				r.scope.Outside[i].Source, s.field.Name))
		}
	}
	return value, err
}

// checkArguments warns of each command that names a secret.
func (r *Repository) checkArguments() (warnings Problems) {
	for _, d := range r.declarations() {
		for _, s := range d.settings {
			if s.field.Kind.IsCommand && s.namesSecret() {
				warnings = append(warnings, s.exposure())
			}
		}
	}
	return warnings
}

// checkArguments warns of each command of a module to which a parameter brings a secret.
func (e *evaluation) checkArguments() (warnings Problems) {
	for _, in := range e.graph.instances {
		if in.ref.Use == "" || len(in.secrets) == 0 {
			continue
		}
		for _, slot := range in.secretSlots {
			if s := in.from.winner(slot); s != nil && s.field.Kind.IsCommand && !s.namesSecret() {
				warnings = append(warnings, e.uses.placed(in.ref.Use, Problems{s.exposure()})...)
			}
		}
	}
	return warnings
}

func (s *setting) namesSecret() bool {
	return slices.ContainsFunc(s.items, func(t text) bool {
		return slices.ContainsFunc(t.refs(), func(ref template.Ref) bool { return sourceOf(ref) == template.Secrets })
	})
}

func (s *setting) exposure() Problem {
	return Problem{Position: s.at, Message: fmt.Sprintf(
		"%s of %s holds a secret, which every user can see in the list of processes; pass it in a file, or in an Exec's input or env", s.field.Name, s.of)}
}
