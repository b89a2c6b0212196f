package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/fleet/template"
	"kedge/internal/values"
)

// scopeOf is the scope in which an instance was made, over other data of its host: with the real secrets,
// or with masks. The uses around it are bound again, and may have problems with that data.
func (e *evaluation) scopeOf(in *instance, data template.Data) (scope *template.Scope, problems Problems) {
	scope = &template.Scope{Data: data, Item: in.item}
	outer := e.uses[in.ref.Use]
	switch c, conceals := data.(*concealing); {
	case outer == nil && conceals && in.item != nil:
		scope.Item = c.conceal(in.item)
	case outer == nil:
	case data == template.Data(e.host):
		scope.Data = framed(data, outer.use)
	default:
		bound := e.reinstantiate(outer, data)
		if bound.use == nil {
			bound.use = &use{module: outer.use.module}
		}
		scope.Data, problems = framed(data, bound.use), bound.problems
		if in.item != nil {
			value, _ := (&template.Scope{Data: scope.Data}).Lookup(in.entryRef()) // one that is gone is reported where it is read
			scope.Item = map[string]any{"key": in.item["key"], "value": value}
		}
	}
	return scope, problems
}

// reinstantiate makes an instance anew over other data of its host. Its when is not decided again.
func (e *evaluation) reinstantiate(in *instance, data template.Data) *instance {
	scope, problems := e.scopeOf(in, data)
	name := in.ref.Name
	if _, conceals := data.(*concealing); conceals && in.use == nil {
		name = values.Mask
	}
	fresh := in.from.instantiate(e.host.files, scope, name, nil)
	fresh.problems = append(problems, fresh.problems...)
	return fresh
}

// describeInputs gives the text of a template and all that it may read, for one that cannot be rendered here.
// Unless it is nil, hide replaces each text that holds a secret.
func describeInputs(t *template.Template, scope *template.Scope, hide func(string) string) string {
	inputs := map[string]any{}
	for _, ref := range t.Refs {
		inputs[ref.String()], _ = (&template.Scope{Data: scope.Data, Item: scope.Item}).Lookup(ref) // one that is missing may lie in a branch that is never taken
	}
	var text strings.Builder
	text.WriteString(strings.TrimSuffix(t.Source, "\n") + "\n")
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if unknown, is := inputs[name].(template.Unknown); !is {
			encoded, _ := json.Marshal(template.Conceal(inputs[name], hide)) // values have JSON's types
			fmt.Fprintf(&text, "(%s is %s)\n", name, encoded)
		} else if unknown.Basis != "" {
			fmt.Fprintf(&text, "(%s depends on %s, by %s)\n", name, unknown.Key, unknown.Basis)
		}
	}
	return text.String()
}
