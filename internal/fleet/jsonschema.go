package fleet

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/schema"
)

type object = map[string]any

// JSONSchema describes one document to editors, which may be the use of one of the modules. It requires no field
// of desired, since another layer may set it.
func JSONSchema(modules ...Module) map[string]any {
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
	add("Module", "Defines a type, whose resources are those in and below its directory.", object{
		"description":   described("What it is for.", scalar),
		"example":       described("The text of a use.", scalar),
		"distributions": described("Where it may be used, such as debian 13. With none, anywhere.", scalars),
		"locals":        described("Values that it computes for each use, as locals.KEY.", mapOf(true)),
		"params": described("What a use gives under desired, as params.KEY.", mapOf(closed(object{
			"type":        object{"enum": paramTypes},
			"default":     described("Without one, each use must give the parameter.", object{}),
			"oneOf":       described("The values that it may have.", scalars),
			"description": scalar,
		}))),
	})
	addType := func(name string, definition *manifest.Definition, desired object) {
		outer := object{}
		for _, field := range definition.Fields {
			into := desired
			if field.Is(schema.Outer) {
				into = outer
			}
			into[field.Name] = described(field.About, kindSchema(field.Kind, scalar))
		}
		outer["desired"] = described("The fields to manage. Others are left as they are.", closed(desired))
		add(name, definition.About, outer)
	}
	for _, t := range manifest.Types {
		addType(string(t), t.Definition(), object{})
	}
	for _, m := range modules {
		params := object{}
		for _, p := range m.Params {
			params[p.Name] = paramSchema(p, scalar)
		}
		addType(m.Name, manifest.UseDefinition(m.Description, nil), params)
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
	shapes := []any{placeholderSchema()}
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

func paramSchema(p Param, scalar object) object {
	kind := map[string]*schema.Kind{intType: {Scalar: "integer"}, boolType: schema.Boolean, listType: {Scalar: "array"}, mapType: {Scalar: "object"}}[p.Type]
	plain := kindSchema(cmp.Or(kind, schema.Text), scalar)
	switch {
	case p.OneOf != nil && p.Type == listType:
		plain["items"] = object{"anyOf": []any{placeholderSchema(), object{"enum": spellings(p.OneOf)}}}
	case p.OneOf != nil:
		plain["anyOf"] = []any{placeholderSchema(), object{"enum": spellings(p.OneOf)}}
	}
	if !p.Required {
		plain["default"] = p.Default
	}
	return described(p.Description, plain)
}

// spellings adds what YAML makes of a text that is written without quotes, such as 17.
func spellings(choices []any) []any {
	all := slices.Clone(choices)
	for _, choice := range choices {
		if text, is := choice.(string); is && json.Valid([]byte(text)) {
			all = append(all, json.RawMessage(text))
		}
	}
	return all
}

func placeholderSchema() object { return object{"type": "string", "pattern": `\{\{`} }
