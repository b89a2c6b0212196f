package manifest

import (
	"fmt"
	"slices"
	"strings"

	"kedge/internal/schema"
)

// Type is a kind of resource.
type Type string

// The resource types.
const (
	TypeRepository Type = "Repository"
	TypeGroup      Type = "Group"
	TypeUser       Type = "User"
	TypePackage    Type = "Package"
	TypeMount      Type = "Mount"
	TypeDirectory  Type = "Directory"
	TypeArchive    Type = "Archive"
	TypeCheckout   Type = "Checkout"
	TypeFile       Type = "File"
	TypeSymlink    Type = "Symlink"
	TypeLine       Type = "Line"
	TypeBlock      Type = "Block"
	TypeSetting    Type = "Setting"
	TypeSysctl     Type = "Sysctl"
	TypeExec       Type = "Exec"
	TypeScript     Type = "Script"
	TypeService    Type = "Service"
	TypeCheck      Type = "Check"
)

// Types lists every type, in the order in which unrelated resources are applied.
var Types = []Type{
	TypeRepository, TypeGroup, TypeUser, TypePackage, TypeMount, TypeDirectory, TypeArchive, TypeCheckout,
	TypeFile, TypeSymlink, TypeLine, TypeBlock, TypeSetting, TypeSysctl, TypeExec, TypeScript, TypeService, TypeCheck,
}

// ParseType finds a type by its name in any letter case.
func ParseType(name string) (Type, bool) {
	i := slices.IndexFunc(Types, func(t Type) bool { return strings.EqualFold(string(t), name) })
	if i < 0 {
		return "", false
	}
	return Types[i], true
}

// IsTypeName reports whether a module may have a name: a letter, then letters and digits.
func IsTypeName(name string) bool {
	return schema.MadeOf(name, "") && name[0] > '9' && !strings.Contains(name, "_")
}

// Ref names one resource of a manifest or, if its Type has no Definition, one use of a module.
type Ref struct {
	Type Type
	Name string
	// Use is the reference, as text, of the use that declares it. It is empty for what a layer declares.
	Use string
}

// ParseRef reads the forms Type[name] and Module[name]/Type[name], to any depth. Any type that is not
// Kedge's own is taken for a module's.
func ParseRef(text string) (ref Ref, err error) {
	for rest, more := strings.TrimSpace(text), true; more; {
		typeName, after, _ := strings.Cut(rest, "[")
		name, after, closed := strings.Cut(after, "]")
		rest, more = strings.CutPrefix(after, "/")
		if !closed || name == "" || !more && rest != "" || !IsTypeName(typeName) {
			return Ref{}, fmt.Errorf("%q is not a reference: write Type[name]", text)
		}
		kind, builtIn := ParseType(typeName)
		if !builtIn {
			kind = Type(typeName)
		} else if more {
			return Ref{}, fmt.Errorf("%q is not a reference: a %s holds no other resource", text, kind)
		}
		ref = Ref{Type: kind, Name: name}.Within(ref)
	}
	return ref, nil
}

func (r Ref) String() string {
	if r.Use != "" {
		return r.Use + "/" + string(r.Type) + "[" + r.Name + "]"
	}
	return string(r.Type) + "[" + r.Name + "]"
}

// Within is the reference that a type and a name have inside a use. The zero Ref stands for none.
func (r Ref) Within(use Ref) Ref {
	if use.Type != "" {
		r.Use = use.String()
	}
	return r
}

// Steps lists the types and names of a reference, from its outermost use to itself.
func (r Ref) Steps() []Ref {
	last := Ref{Type: r.Type, Name: r.Name}
	if use, err := ParseRef(r.Use); r.Use != "" && err == nil {
		return append(use.Steps(), last)
	}
	return []Ref{last}
}

// Covers reports whether other is the same reference, or lies in the use that this one names.
func (r Ref) Covers(other Ref) bool {
	if other.Use == "" {
		return r == other
	}
	// The types of modules, like all others, may be written in any letter case.
	steps, others := r.Steps(), other.Steps()
	return len(steps) <= len(others) && slices.EqualFunc(steps, others[:len(steps)], func(a, b Ref) bool {
		return a.Name == b.Name && strings.EqualFold(string(a.Type), string(b.Type))
	})
}

// MarshalText writes the form Type[name].
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is ParseRef for a resource. Those that a machine stores must be of a type that it can handle.
func (r *Ref) UnmarshalText(text []byte) (err error) {
	if *r, err = ParseRef(string(text)); err == nil {
		_, err = FindType(string(r.Type))
	}
	return err
}
