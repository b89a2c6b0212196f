package manifest

import (
	"fmt"
	"slices"
	"strings"

	"kedge/internal/fleet/suggest"
	"kedge/internal/schema"
)

// Desired is the wanted state of one resource. In every type, a nil or empty field is not managed.
//
// The types with JSON names are stored on machines, to be undone or pruned without their release.
type Desired interface {
	// Footprint says what the resource owns and needs on a machine.
	Footprint() Footprint
	// Aspects names the sides of its target that it manages. Each is put back when it is no longer declared.
	Aspects() []string
}

// Divisible is a Desired with several targets. Each can move to another resource, or be pruned, by itself.
type Divisible interface {
	// Parts has the desired state of each target. One with no aspects is to be removed.
	Parts() []Desired
}

// Definition is how one type of resource is written.
type Definition struct {
	About  string
	Fields []*schema.Field
	// check looks at fields in combination, and spell gives a name its one spelling. Both may be nil.
	check func(schema.Values) error
	spell func(name string) string
	build func(schema.Values) Desired
}

var definitions map[Type]*Definition

// A definition names types in its references, so the table cannot be a plain variable.
func init() {
	definitions = map[Type]*Definition{
		TypeRepository: &repositoryDefinition,
		TypeGroup:      &groupDefinition,
		TypeUser:       &userDefinition,
		TypePackage:    &packageDefinition,
		TypeMount:      &mountDefinition,
		TypeDirectory:  &directoryDefinition,
		TypeArchive:    &archiveDefinition,
		TypeCheckout:   &checkoutDefinition,
		TypeFile:       &fileDefinition,
		TypeSymlink:    &symlinkDefinition,
		TypeLine:       &lineDefinition,
		TypeBlock:      &blockDefinition,
		TypeSetting:    &settingDefinition,
		TypeSysctl:     &sysctlDefinition,
		TypeExec:       &execDefinition,
		TypeScript:     &scriptDefinition,
		TypeService:    &serviceDefinition,
		TypeCheck:      &checkDefinition,
	}
	for _, d := range definitions {
		d.Fields = append(d.Fields, outerFields...)
	}
}

// Definition describes the type. It is nil for a module's.
func (t Type) Definition() *Definition { return definitions[t] }

// FindType is ParseType with an error, which suggests the other names too.
func FindType(name string, others ...string) (Type, error) {
	if t, known := ParseType(name); known {
		return t, nil
	}
	for _, t := range Types {
		others = append(others, string(t))
	}
	return "", fmt.Errorf("unknown type %q%s", name, suggest.Hint(name, slices.Values(others)))
}

// Field finds a field by name, or returns nil.
func (d *Definition) Field(name string) *schema.Field {
	if i := slices.IndexFunc(d.Fields, func(f *schema.Field) bool { return f.Name == name }); i >= 0 {
		return d.Fields[i]
	}
	return nil
}

// Check looks at the merged fields of a resource as a whole.
func (d *Definition) Check(v schema.Values) error {
	for _, field := range d.Fields {
		if field.Is(schema.Required) && v[field.Name] == nil && (field.Is(schema.Identity) || !v.Absent()) {
			return schema.Incomplete("desired." + field.Name)
		}
	}
	if d.check == nil {
		return nil
	}
	return d.check(v)
}

// Build types checked values, in which content is a *Content and a tree a []TreeEntry.
func (d *Definition) Build(v schema.Values) Desired { return d.build(v) }

// Drops reports whether the values take the resource out of the manifest.
func (d *Definition) Drops(v schema.Values) bool { return d.Fields[0] == dropStateField && v.Absent() }

// ResourceName checks the name of a resource, and returns its one spelling.
func ResourceName(t Type, name string) (string, error) {
	if name == "" || len(name) > schema.MaxPath || !schema.IsLine(name) || strings.ContainsAny(name, "[]*?\t") || strings.TrimSpace(name) != name {
		return "", schema.MustBe("one line without [ ] * or ?", name)
	}
	return t.spelt(name), nil
}

func (t Type) spelt(name string) string {
	if d := t.Definition(); d != nil && d.spell != nil {
		return d.spell(name)
	}
	return name
}
