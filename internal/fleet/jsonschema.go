package fleet

import (
	"maps"

	"kedge/internal/manifest"
	"kedge/internal/schema"
)

type object = map[string]any

// JSONSchema describes one document to editors. It requires no field of desired, since another layer may set it.
func JSONSchema() map[string]any {
	scalar := object{"type": []string{"string", "number", "boolean"}}
	scalars := object{"anyOf": []any{scalar, object{"type": "array", "items": scalar}}}
	mapOf := func(values any) object {
		return object{"type": []string{"object", "null"}, "additionalProperties": values}
	}

	var names []string
	var cases []any
	add := func(name, about string, properties object) {
		maps.Copy(properties, object{"datum": true, "type": object{"description": about}, "name": true})
		names = append(names, name)
		cases = append(cases, object{
			"if":   object{"properties": object{"type": object{"const": name}}, "required": []string{"type"}},
			"then": closed(properties),
		})
	}
	prune := described("Whether resources are taken away when they are no longer declared.", kindSchema(schema.Boolean, scalar))
	add("Fleet", "Marks the root of the fleet.", object{
		"exclude":   described("Globs from the fleet root that hold no documents.", scalars),
		"probation": described("How long the services that new work started must stay up. The default is 10s, and 0 is none.", scalar),
		"prune":     prune,
		"maxPrune":  described("The most that one pass may prune, if that is over ten resources. The default is 50%.", scalar),
	})
	add("Host", "A machine.", object{"labels": described("What layers match on.", mapOf(scalar))})
	add("Layer", "Gives the resources in and below its directory to the hosts that it matches.", object{
		"prune":      prune,
		"precedence": described("A higher layer overrides a lower one. The default is 0.", object{"type": "integer"}),
		"values":     described("Data for templates, as values.KEY.", mapOf(true)),
		"match": described("Every term must hold. With none, every host matches.", closed(object{
			"labels":  described("Each label equals its value.", mapOf(scalar)),
			"oneOf":   described("Each label is one of its values.", mapOf(scalars)),
			"noneOf":  described("Each label is absent or none of its values.", mapOf(scalars)),
			"has":     described("These labels exist.", scalars),
			"missing": described("These labels do not exist.", scalars),
		})),
	})
	for _, t := range manifest.Types {
		outer, desired := object{}, object{}
		for _, field := range t.Definition().Fields {
			into := desired
			if field.Is(schema.Outer) {
				into = outer
			}
			into[field.Name] = described(field.About, kindSchema(field.Kind, scalar))
		}
		outer["desired"] = described("The fields to manage. Others are left as they are.", closed(desired))
		add(string(t), t.Definition().About, outer)
	}
	cases = append(cases, object{
		"if":   object{"properties": object{"type": object{"const": "Fleet"}}, "required": []string{"type"}},
		"then": object{"required": []string{"datum"}},
	})
	return object{
		"$schema":    "http://json-schema.org/draft-07/schema#",
		"title":      "A document of a Kedge fleet repository",
		"type":       []string{"object", "null"},
		"required":   []string{"type", "name"},
		"properties": object{"datum": object{"const": Version}, "type": object{"enum": names}, "name": scalar},
		"allOf":      cases,
	}
}

func closed(properties object) object {
	return object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
}

func described(about string, plain object) object {
	plain = maps.Clone(plain)
	plain["description"] = about
	return plain
}

func kindSchema(kind *schema.Kind, scalar object) object {
	shapes := []any{object{"type": "string", "pattern": `\{\{`}}
	switch {
	case kind.TakesMap():
		shapes = append(shapes, object{"type": "object", "additionalProperties": scalar})
	case kind.Choices != nil:
		shapes = append(shapes, object{"enum": kind.Choices})
	case kind.Scalar == "boolean":
		shapes = append(shapes, object{"type": kind.Scalar}, object{"enum": []string{"yes", "no", "on", "off"}})
	case kind.Scalar != "":
		shapes = append(shapes, object{"type": kind.Scalar})
	default:
		shapes = []any{scalar}
	}
	if kind.TakesList() {
		shapes = append(shapes, object{"type": "array", "items": scalar})
	}
	return object{"anyOf": shapes}
}
