package terraform

import (
	"maps"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// repetition is what count or for_each makes of a block.
type repetition struct {
	instances []repeat
	// by is "count", "for_each" or empty. With vague, one instance stands for however many there will be.
	by    string
	vague bool
}

type repeat struct {
	// suffix ends the instance's address.
	suffix, key string
	names       bindings
}

func (s *scope) expand(block *hclsyntax.Block) repetition {
	at, attributes := position(block.TypeRange), block.Body.Attributes
	switch {
	case !s.spend(1, at):
		return repetition{vague: true}
	case attributes["count"] != nil:
		return s.count(unmarked(s.eval(attributes["count"].Expr, nil)), at)
	case attributes["for_each"] != nil:
		return s.forEach(unmarked(s.eval(attributes["for_each"].Expr, nil)), at)
	}
	return repetition{instances: []repeat{{}}}
}

func (s *scope) vague(by, name string, at boundary.Position) repetition {
	s.unknown(at, by+" is not known until apply, so one instance stands for all")
	return repetition{vague: true, instances: []repeat{{suffix: "[*]", names: bindings{name: cty.DynamicVal}}}}
}

func (s *scope) count(count cty.Value, at boundary.Position) repetition {
	n, err := strconv.ParseUint(text(count), 10, 31)
	if err != nil {
		return s.vague("count", "count", at)
	}
	r := repetition{by: "count"}
	if s.spend(int(n), at) {
		for i := range int(n) {
			index := cty.ObjectVal(bindings{"index": cty.NumberIntVal(int64(i))})
			r.instances = append(r.instances, repeat{suffix: "[" + strconv.Itoa(i) + "]", names: bindings{"count": index}})
		}
	}
	return r
}

func (s *scope) forEach(collection cty.Value, at boundary.Position) repetition {
	if !iterable(collection) {
		return s.vague("for_each", "each", at)
	}
	r := repetition{by: "for_each"}
	for key, value := range collection.Elements() {
		name := text(unmarked(key))
		if source.HasHole(name) {
			return s.vague("for_each", "each", at)
		}
		r.instances = append(r.instances, repeat{suffix: "[" + strconv.Quote(name) + "]", key: name, names: bindings{"each": pair(key, value)}})
	}
	s.spend(len(r.instances), at)
	return r
}

func iterable(value cty.Value) bool {
	return value.IsKnown() && !value.IsNull() && value.CanIterateElements()
}

func pair(key, value cty.Value) cty.Value { return cty.ObjectVal(bindings{"key": key, "value": value}) }

// value is what a reference to the block gives: its one instance, or a list or a map of them.
func (r repetition) value(of func(i int) cty.Value) cty.Value {
	if r.vague {
		return cty.DynamicVal
	}
	list, byKey := make([]cty.Value, len(r.instances)), bindings{}
	for i, each := range r.instances {
		list[i] = of(i)
		byKey[each.key] = list[i]
	}
	switch r.by {
	case "count":
		return cty.TupleVal(list)
	case "for_each":
		return cty.ObjectVal(byKey)
	}
	return list[0]
}

// nestedBlock is a block inside a resource, as written or as a dynamic block makes it.
type nestedBlock struct {
	kind  string
	body  *hclsyntax.Body
	names bindings
	at    boundary.Position
}

func (s *scope) nested(body *hclsyntax.Body, names bindings) []nestedBlock {
	var blocks []nestedBlock
	for _, block := range body.Blocks {
		at := position(block.TypeRange)
		if block.Type != "dynamic" || len(block.Labels) != 1 || len(block.Body.Blocks) != 1 {
			blocks = append(blocks, nestedBlock{kind: block.Type, body: block.Body, names: names, at: at})
			continue
		}
		iterator := block.Labels[0]
		if renamed := block.Body.Attributes["iterator"]; renamed != nil {
			iterator = hcl.ExprAsKeyword(renamed.Expr)
		}
		collection, marks := s.attribute(block.Body, "for_each", names).Unmark()
		if !iterable(collection) {
			s.unknown(at, "the "+block.Labels[0]+" blocks are not known until apply")
			continue
		}
		for key, value := range collection.Elements() {
			if !s.spend(1, at) {
				return nil
			}
			inner := bindings{}
			maps.Copy(inner, names)
			inner[iterator] = pair(key, value).WithMarks(marks)
			blocks = append(blocks, nestedBlock{kind: block.Labels[0], body: block.Body.Blocks[0].Body, names: inner, at: at})
		}
	}
	return blocks
}
