package fleet

import (
	"errors"
	"slices"
	"strings"

	"kedge/internal/fleet/template"
	"kedge/internal/schema"
)

// decide evaluates a when. If that cannot be done away from the machine, the instance stays, with a doubt.
func (r renderer) decide(s *setting) {
	if s.value != nil {
		r.omitted = s.value == false
		return
	}
	t, unknown, deferred := s.items[0], len(r.scope.Unknown), r.scope.Deferred
	r.public = s.field.Name
	value, err := r.run(t, t.template.Marked)
	switch {
	case err != nil:
	case len(r.scope.Unknown) > unknown:
		r.addDoubt(t.template, unknown)
		return
	case r.scope.Deferred > deferred:
		err = errors.New("when cannot depend on what a secret holds")
	case t.template.IsAction():
		r.omitted = !template.Truth(value)
	default:
		// Text such as "{{ values.a }} == 1" would always hold.
		text, _ := template.Text(value)
		var holds any = false
		if text = strings.TrimSpace(text); text != "" {
			holds, err = schema.Boolean.Read(text)
		}
		if r.omitted = holds == false; err != nil {
			err = errors.New(`when must be one placeholder, as in "{{ eq labels.role \"web\" }}", or give true, false or nothing`)
		}
	}
	if err != nil {
		r.problems.addError(t.place(err))
		r.omitted = true
	}
}

// addDoubt records that the instance exists only if a template, which read the unknown keys from an index on, says so.
func (r renderer) addDoubt(t *template.Template, unknown int) {
	basis := describeInputs(t, r.scope, nil)
	if r.doubt != nil {
		basis += r.doubt.Basis
	}
	r.doubt = &template.Unknown{Key: slices.Min(r.scope.Unknown[unknown:]), Basis: digestOf([]byte(basis))}
}

// omits reports whether a when is false for an entry of a forEach or, if that is nil, for all. What it leaves out
// then needs no name, and no collection.
func (m *merged) omits(data template.Data, item map[string]any) bool {
	if m.when == nil {
		return false
	}
	r := newRenderer(&instance{from: m}, nil, &template.Scope{Data: data, Item: item})
	r.decide(m.when)
	return r.omitted && len(r.problems) == 0
}

// ifIncluded words a problem of a resource that the machine's facts may leave out.
func (p Problem) ifIncluded() Problem {
	p.Message += " (where its when holds)"
	return p
}
