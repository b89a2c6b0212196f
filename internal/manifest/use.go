package manifest

import (
	"slices"

	"kedge/internal/schema"
)

// useFields are the fields beside desired that the use of a module takes.
var useFields = []string{"requires", "restartOn", "reloadOn", "prune", "forEach", "when"}

// UseDefinition is how the use of a module is written: its desired state is the parameters.
func UseDefinition(about string, params []*schema.Field) *Definition {
	d := &Definition{About: about, Fields: append([]*schema.Field{dropStateField}, params...)}
	for _, field := range serviceDefinition.Fields {
		if slices.Contains(useFields, field.Name) {
			d.Fields = append(d.Fields, field)
		}
	}
	return d
}
