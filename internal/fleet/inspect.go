package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/fleet/suggest"
	"kedge/internal/manifest"
	"kedge/internal/schema"
	"kedge/internal/values"
)

// hidden is shown in place of sensitive content.
const hidden = "(sensitive)"

// Inspection is a host's manifest as far as it can be known away from the machine, and how it came about.
type Inspection struct {
	// Manifest has Err set on each resource that needs a secret or an unchecked key. Its fields that do are empty.
	Manifest *manifest.Manifest
	// Unchecked names the keys that templates read and that nothing here gives.
	Unchecked []string

	*evaluation
}

// Inspect is Resolve for people and audits. It reads no secret. While the target's Values or Facts are nil, keys
// that they might hold are unchecked rather than missing.
func (r *Repository) Inspect(target Target) (*Inspection, error) {
	target.Secret, target.KnownSecrets, target.SecretValues = nil, nil, nil
	e, err := r.check(target, target.offline())
	if err != nil {
		return nil, err
	}
	resolved, err := e.manifest()
	if err != nil {
		return nil, err
	}
	return &Inspection{Manifest: resolved, Unchecked: sortedSet(e.unknown), evaluation: e}, nil
}

// Layer is a layer that matches a host.
type Layer struct {
	Name       string `json:"name"`
	Precedence int    `json:"precedence"`
	Dir        string `json:"dir"`
	// Because has the reason why each term of its match holds.
	Because []string `json:"because"`
}

// Layers lists the layers that match, lowest first.
func (i *Inspection) Layers() []Layer {
	layers := []Layer{}
	for _, l := range i.host.stack.layers {
		because := []string{}
		for _, t := range l.match {
			because = append(because, t.reason(i.host.labels))
		}
		layers = append(layers, Layer{l.name, l.precedence, l.dir, because})
	}
	return layers
}

// Origin is a value, and where it was set. Layer is empty for the values of the Target, and is the
// module's name for what a module sets.
type Origin struct {
	Name  string `json:"name"`
	Value any    `json:"value"`
	Layer string `json:"layer"`
	Position
}

// Field is the origin of a value that holds, with what it displaced, highest first.
type Field struct {
	Origin
	// Outer marks a field that stands beside desired, such as requires.
	Outer    bool     `json:"-"`
	Overrode []Origin `json:"overrode"`
	// Merged marks a map, which keeps those keys of Overrode that it does not set itself.
	Merged bool `json:"merged,omitempty"`
}

func (i *Inspection) instance(ref manifest.Ref) *instance {
	at, found := i.graph.index(ref)
	if !found {
		return nil
	}
	return i.graph.instances[at]
}

// Position finds where a field of a resource is set, or else the resource's highest document.
// The field "content" stands for source, template and secretRef too.
func (i *Inspection) Position(ref manifest.Ref, field string) Position {
	if in := i.instance(ref); in != nil {
		return in.position(field)
	}
	return Position{}
}

// Text returns a File's content as far as it is known, with its unchecked keys in braces. It returns
// false for one that is sensitive or that a source gives.
func (i *Inspection) Text(ref manifest.Ref) (string, bool) {
	in := i.instance(ref)
	if in == nil || in.isSensitive() {
		return "", false
	}
	content := in.values["content"]
	if pending, is := content.(schema.Pending); is {
		content = pending.Written
	}
	text, known := content.(string)
	return text, known
}

// ExplainValues gives each value at or below a place such as values.nginx.
func (i *Inspection) ExplainValues(place string) ([]Field, error) {
	layers := i.host.stack.values
	origin := func(leaf values.Leaf, dir string, value any) Origin {
		o := Origin{Name: "values." + strings.Join(leaf.Path, "."), Value: value}
		if dir != "" {
			o.Layer, o.Position = layers.layer(dir).name, layers.layer(dir).valueAt(leaf.Path)
		}
		return o
	}
	var fields []Field
	places := map[string]bool{}
	for _, leaf := range values.Explain(values.Replace, append(layers.named(), values.Layer{Values: i.host.target.Values})...) {
		field := Field{Origin: origin(leaf, leaf.Layers[len(leaf.Layers)-1], leaf.Value), Overrode: []Origin{}}
		for depth := range leaf.Path {
			places["values."+strings.Join(leaf.Path[:depth+1], ".")] = true
		}
		for _, lower := range slices.Backward(leaf.Overrode) {
			field.Overrode = append(field.Overrode, origin(leaf, lower.Layer, lower.Value))
		}
		if strings.HasPrefix(field.Name+".", place+".") {
			fields = append(fields, field)
		}
	}
	if fields == nil {
		return nil, fmt.Errorf("%s has no %s%s", i.Manifest.Host, place, suggest.Hint(place, maps.Keys(places)))
	}
	return fields, nil
}
