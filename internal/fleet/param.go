package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/template"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// The types of parameters.
const (
	stringType = "string"
	intType    = "int"
	boolType   = "bool"
	listType   = "list"
	mapType    = "map"
	secretType = "secret"
)

var paramTypes = []string{stringType, intType, boolType, listType, mapType, secretType}

// Param describes a parameter of a module.
type Param struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required"`
	// Default has its placeholders in place.
	Default any   `json:"default,omitempty"`
	OneOf   []any `json:"one_of,omitempty"`
}

type param struct {
	Param
	at Position
	// fallback is the default, or nil.
	fallback *nested
	choices  []string
}

func (f *documentFile) decodeParam(m *module, key, node *yaml.Node) *param {
	p := &param{Param: Param{Name: key.Value}, at: f.at(key)}
	if !schema.MadeOf(p.Name, "-") || manifest.UseDefinition("", nil).Field(p.Name) != nil {
		f.fail(key, "a parameter cannot be called %q", p.Name)
		return nil
	}
	where, known := "the parameter "+p.Name, []string{"type", "default", "oneOf", "description"}
	for key := range yamldoc.Pairs(f.mapping(node, where)) {
		if !slices.Contains(known, key.Value) {
			f.failUnknownKey(key, where, known...)
		}
	}
	kind, err := schema.Choice(paramTypes...).Read(f.optionalText(node, "type"))
	if err != nil {
		f.fail(key, "the type of %s %v", p.Name, err)
		kind = stringType
	}
	p.Type, p.Description = kind.(string), f.optionalText(node, "description")
	f.decodeChoices(p, yamldoc.Get(node, "oneOf"))
	fallback := yamldoc.Get(node, "default")
	if p.Required = fallback == nil; !p.Required && err == nil {
		m.noteInputs(f.decodeDefault(p, fallback))
	}
	return p
}

func (f *documentFile) decodeChoices(p *param, node *yaml.Node) {
	if node != nil && (p.Type == mapType || p.Type == secretType) {
		f.fail(node, "a parameter of type %s takes no oneOf", p.Type)
		return
	}
	for _, text := range f.scalars(node, "oneOf") {
		var choice any = text
		if p.Type != listType {
			var err error
			if choice, err = p.typed(text); err != nil {
				f.fail(node, "each entry of oneOf %v", err)
				continue
			}
		}
		p.OneOf, p.choices = append(p.OneOf, choice), append(p.choices, fmt.Sprint(choice))
	}
}

func (f *documentFile) decodeDefault(p *param, node *yaml.Node) (texts []text) {
	p.fallback = f.decodeNested(node, "a default", &texts, template.Values, template.Labels, template.Secrets, template.Item, template.Params, template.Locals)
	p.Default = p.fallback.written()
	switch {
	case yamldoc.IsNull(node):
		f.fail(node, `the default of %s has no value; write "", [] or {} for an empty one`, p.Name)
	case p.Type == secretType && p.Default != "":
		f.fail(node, `a module names no secret of its own, so the default of %s can only be ""`, p.Name)
	case !p.fallback.templated:
		if _, err := p.check(p.Default); err != nil {
			f.fail(node, "the default of %s %v", p.Name, err)
		}
	}
	return texts
}

func (p *param) field() *schema.Field {
	field := &schema.Field{Name: p.Name, Kind: &schema.Kind{Nested: p.check}, About: p.Description}
	if p.Type == secretType {
		field.Use = schema.SecretName
	}
	return field
}

// check returns a value in the parameter's type. Its texts keep their origins.
func (p *param) check(value any) (any, error) {
	if _, unknown := value.(template.Unknown); unknown {
		return value, nil
	}
	value, err := p.typed(value)
	if err != nil || p.choices == nil {
		return value, err
	}
	entries, isList := value.([]any)
	if !isList {
		entries = []any{value}
	}
	for _, entry := range entries {
		text, _ := template.Text(entry)
		if _, unknown := entry.(template.Unknown); !unknown && !slices.Contains(p.choices, text) {
			return value, schema.MustBe(strings.Join(p.choices, " or "), text)
		}
	}
	return value, nil
}

// typed converts a value to the parameter's type. With an error, it returns the value as it was.
func (p *param) typed(value any) (any, error) {
	_, isList := value.([]any)
	_, isMap := value.(map[string]any)
	switch {
	case p.Type == listType && isList, p.Type == mapType && isMap:
		return value, nil
	// That is what get gives for a missing key.
	case p.Type == listType && value == "":
		return []any{}, nil
	case p.Type == mapType && value == "":
		return map[string]any{}, nil
	case p.Type == listType || p.Type == mapType:
		return value, errors.New("must be a " + p.Type)
	case isList || isMap || value == nil:
		return value, errors.New("must be a single value")
	}
	text, _ := template.Text(value)
	typed, err := p.read(text)
	if err != nil || template.IsMarked(value) {
		return value, err
	}
	return typed, nil
}

func (p *param) read(text string) (any, error) {
	switch {
	case p.Type == boolType:
		return schema.Boolean.Read(text)
	case p.Type == intType:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, schema.MustBe("a whole number", text)
		}
		return json.Number(strconv.FormatInt(number, 10)), nil
	case p.Type == secretType && (text != "" || p.Required):
		return schema.Secret.Read(text)
	}
	return text, nil
}

// fault words an error of a use, with the place of the definition.
func (p *param) fault(m *module, err error) string {
	return fmt.Sprintf("%s %v (%s defines it at %s)", p.Name, err, m.name, p.at)
}
