package terraform

// To Terraform a text with one unknown piece is unknown as a whole, and nearly all real user-data has such a
// piece: an address, a token. So expressions are adapted to leave a source.Hole there, and to keep the rest.

import (
	"encoding/base64"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// maxText bounds the text that one template makes.
const maxText = 64 << 20

func (e *evaluator) adapt(node hclsyntax.Node) { _ = hclsyntax.Walk(node, adapter{e}) } // it reports nothing

type adapter struct{ *evaluator }

func (adapter) Enter(hclsyntax.Node) hcl.Diagnostics { return nil }

func (a adapter) Exit(node hclsyntax.Node) hcl.Diagnostics {
	switch node := node.(type) {
	case *hclsyntax.TemplateExpr:
		if !node.IsStringLiteral() || node.SrcRange.Start.Line != node.SrcRange.End.Line {
			original := *node
			node.Parts = []hclsyntax.Expression{&template{wrap(&original), original.Parts, a.evaluator}}
		}
	case *hclsyntax.BinaryOpExpr:
		node.LHS, node.RHS = whole{wrap(node.LHS)}, whole{wrap(node.RHS)}
	case *hclsyntax.IndexExpr:
		node.Key = whole{wrap(node.Key)}
	case *hclsyntax.ObjectConsKeyExpr:
		if hcl.ExprAsKeyword(node.Wrapped) == "" {
			node.Wrapped = whole{wrap(node.Wrapped)}
		}
	case *hclsyntax.ForExpr:
		if node.KeyExpr != nil {
			node.KeyExpr = whole{wrap(node.KeyExpr)}
		}
	case *hclsyntax.FunctionCallExpr:
		a.adaptCall(node)
	}
	return nil
}

func (a adapter) adaptCall(call *hclsyntax.FunctionCallExpr) {
	if call.Name == "format" && len(call.Args) > 0 {
		if layout, _ := call.Args[0].Value(nil); !strings.Contains(strings.ReplaceAll(text(layout), "%s", ""), "%") && layout.IsKnown() {
			return // it only puts texts side by side
		}
	}
	switch call.Name {
	case "list", "map", "set", "object", "tuple", "optional": // types, which only look like calls
	case "base64encode", "base64gzip", "chomp", "concat", "flatten", "indent", "join", "jsonencode", "merge",
		"nonsensitive", "sensitive", "templatefile", "tolist", "tomap", "tostring", "trimspace", "try", "yamlencode":
		// These carry a hole from an argument to the same place in the result.
	default:
		if _, known := a.functions[call.Name]; !known {
			call.Name = unknownFunction // an error would make try() take its fallback for the truth
		}
		for i, argument := range call.Args {
			call.Args[i] = whole{wrap(argument)}
		}
	}
}

// wrap gives an adapted expression the unexported methods that the syntax tree asks for.
func wrap(inner hclsyntax.Expression) *hclsyntax.ParenthesesExpr {
	return &hclsyntax.ParenthesesExpr{Expression: inner, SrcRange: inner.Range()}
}

// whole is an operand that must be known in full: in it, a text with a hole is unknown again.
type whole struct{ *hclsyntax.ParenthesesExpr }

func (w whole) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, problems := w.Expression.Value(context)
	value, _ = cty.Transform(value, func(_ cty.Path, part cty.Value) (cty.Value, error) { // it never fails
		if bare := unmarked(part); bare.Type() == cty.String && bare.IsKnown() && !bare.IsNull() && source.HasHole(bare.AsString()) {
			return cty.UnknownVal(cty.String).WithSameMarks(part), nil
		}
		return part, nil
	})
	return value, problems
}

// template joins its parts with a hole for each unknown one, and records where each line came from.
type template struct {
	*hclsyntax.ParenthesesExpr
	parts     []hclsyntax.Expression
	evaluator *evaluator
}

func (t *template) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	var out tracedText
	var marks []cty.ValueMarks
	for _, part := range t.parts {
		pieces, problems := piecesOf(part, context)
		if problems.HasErrors() {
			return cty.DynamicVal, problems
		}
		for _, piece := range pieces {
			piece, pieceMarks := piece.Unmark()
			marks = append(marks, pieceMarks)
			out.write(text(piece), t.locate(part, text(piece)))
			if out.Len() > maxText {
				t.evaluator.fail(position(t.SrcRange).Errorf("the template makes more than %d MiB of text", maxText>>20))
				return cty.DynamicVal, nil
			}
		}
	}
	value := cty.StringVal(out.String())
	if strings.Contains(out.String(), "\n") {
		t.evaluator.origins[value.AsString()] = func(line int) boundary.Position { return out.lines[min(line, len(out.lines))-1] }
	}
	return value.WithMarks(marks...), nil
}

// piecesOf evaluates one part of a template. Each round of a for directive is a piece of its own.
func piecesOf(part hclsyntax.Expression, context *hcl.EvalContext) ([]cty.Value, hcl.Diagnostics) {
	loop, isLoop := part.(*hclsyntax.TemplateJoinExpr)
	if isLoop {
		part = loop.Tuple
	}
	value, problems := part.Value(context)
	rounds, marks := value.Unmark()
	if !isLoop || !iterable(rounds) {
		return []cty.Value{value}, problems
	}
	return append(rounds.AsValueSlice(), cty.StringVal("").WithMarks(marks)), problems
}

func (t *template) locate(part hclsyntax.Expression, piece string) source.Locator {
	span := part.Range()
	if _, literal := part.(*hclsyntax.LiteralValueExpr); literal {
		// Counting back from the end survives both the trimming after ~} and the escapes in quotes.
		first := span.End.Line - strings.Count(piece, "\n")
		return func(line int) boundary.Position {
			return boundary.Position{File: span.Filename, Line: max(first+line-1, span.Start.Line)}
		}
	}
	if origin := t.evaluator.origins[piece]; origin != nil {
		return origin
	}
	return source.At(position(span))
}

// tracedText is a text with the position of the start of each line.
type tracedText struct {
	strings.Builder
	lines []boundary.Position
}

func (t *tracedText) write(piece string, locate source.Locator) {
	n := 0
	for line := range strings.Lines(piece) {
		if n++; t.Len() == 0 || strings.HasSuffix(t.String(), "\n") {
			t.lines = append(t.lines, locate(n))
		}
		t.WriteString(line)
	}
}

// withHoles puts a hole in the place of each unknown part of an unmarked value.
func withHoles(value cty.Value) cty.Value {
	switch kind := value.Type(); {
	case !value.IsKnown():
		return cty.StringVal(source.Hole)
	case value.IsWhollyKnown():
		return value
	case kind.IsMapType() || kind.IsObjectType():
		members := value.AsValueMap()
		for name, member := range members {
			members[name] = withHoles(member)
		}
		return cty.ObjectVal(members)
	}
	elements := value.AsValueSlice()
	for i, element := range elements {
		elements[i] = withHoles(element)
	}
	return cty.TupleVal(elements)
}

// veil stands for the encoded form of a text, where its exact bytes cannot be known. It is one word with a
// hole, so it never agrees with anything, and yet user-data can be taken out of it.
func veil(plain string) string { return source.Hole + base64.StdEncoding.EncodeToString([]byte(plain)) }

func unveil(data string) string {
	if encoded, veiled := strings.CutPrefix(data, source.Hole); veiled && encoded != "" {
		if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return unveil(string(plain))
		}
	}
	return data
}
