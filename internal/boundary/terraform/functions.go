package terraform

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"kedge/internal/boundary/source"
)

// unknownFunction is called in the place of any function that the library lacks.
const unknownFunction = "(unknown)"

// library holds the functions of Terraform that configurations use to put user-data together.
func (e *evaluator) library() map[string]function.Function {
	toCollection := func(of func(cty.Type) cty.Type) function.Function {
		return stdlib.MakeToFunc(of(cty.DynamicPseudoType))
	}
	return map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "can": tryfunc.CanFunc, "ceil": stdlib.CeilFunc, "chomp": stdlib.ChompFunc,
		"coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc,
		"contains": stdlib.ContainsFunc, "csvdecode": stdlib.CSVDecodeFunc, "distinct": stdlib.DistinctFunc,
		"element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "floor": stdlib.FloorFunc, "format": stdlib.FormatFunc,
		"formatlist": stdlib.FormatListFunc, "indent": stdlib.IndentFunc, "join": stdlib.JoinFunc,
		"jsondecode": stdlib.JSONDecodeFunc, "keys": stdlib.KeysFunc, "lower": stdlib.LowerFunc, "max": stdlib.MaxFunc,
		"merge": stdlib.MergeFunc, "min": stdlib.MinFunc, "range": stdlib.RangeFunc, "regex": stdlib.RegexFunc,
		"regexall": stdlib.RegexAllFunc, "reverse": stdlib.ReverseListFunc, "setproduct": stdlib.SetProductFunc,
		"setunion": stdlib.SetUnionFunc, "slice": stdlib.SliceFunc, "sort": stdlib.SortFunc, "split": stdlib.SplitFunc,
		"substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc, "trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc,
		"trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc, "try": tryfunc.TryFunc, "upper": stdlib.UpperFunc,
		"values": stdlib.ValuesFunc, "yamldecode": ctyyaml.YAMLDecodeFunc, "zipmap": stdlib.ZipmapFunc,

		"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
		"tolist": toCollection(cty.List), "tomap": toCollection(cty.Map), "toset": toCollection(cty.Set),

		"base64decode": ofText(source.Base64),
		"base64encode": ofText(func(plain string) (string, error) { return encode(plain), nil }),
		"base64gzip":   ofText(func(plain string) (string, error) { return veil(plain), nil }),
		"jsonencode":   encoder(stdlib.JSONEncodeFunc),
		"yamlencode":   encoder(ctyyaml.YAMLEncodeFunc),

		"file":         ofText(func(path string) (string, error) { return e.file(path), nil }),
		"filebase64":   ofText(func(path string) (string, error) { return encode(e.file(path)), nil }),
		"templatefile": variadic(2, e.templateFile),

		"coalesce": variadic(1, coalesce), "length": variadic(1, length), "lookup": variadic(2, lookup), "replace": variadic(3, replace),
		"sensitive":     variadic(1, func(args []cty.Value) (cty.Value, error) { return args[0].Mark(sensitive), nil }),
		"nonsensitive":  variadic(1, func(args []cty.Value) (cty.Value, error) { return args[0], nil }), // and stays hidden
		unknownFunction: variadic(0, func([]cty.Value) (cty.Value, error) { return cty.DynamicVal, nil }),
	}
}

// variadic makes a function of at least some arguments. They arrive unmarked, and the result gets their marks.
func variadic(least int, call func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if len(args) < least {
				return cty.NilVal, errors.New("too few arguments")
			}
			return call(args)
		},
	})
}

func ofText(transform func(string) (string, error)) function.Function {
	return variadic(1, func(args []cty.Value) (cty.Value, error) {
		result, err := transform(text(args[0]))
		return cty.StringVal(result), err
	})
}

func encoder(encode function.Function) function.Function {
	return variadic(1, func(args []cty.Value) (cty.Value, error) { return encode.Call([]cty.Value{withHoles(args[0])}) })
}

func encode(plain string) string {
	if source.HasHole(plain) {
		return veil(plain)
	}
	return base64.StdEncoding.EncodeToString([]byte(plain))
}

// coalesce skips empty texts too, unlike the one in cty.
func coalesce(args []cty.Value) (cty.Value, error) {
	for _, arg := range args {
		if !arg.IsNull() && !arg.RawEquals(cty.StringVal("")) {
			return arg, nil
		}
	}
	return cty.NilVal, errors.New("every argument is empty")
}

func length(args []cty.Value) (cty.Value, error) {
	if args[0].Type() == cty.String {
		return stdlib.Strlen(args[0])
	}
	return args[0].Length(), nil
}

// lookup takes a default of null, or none, unlike the one in cty.
func lookup(args []cty.Value) (cty.Value, error) {
	value, problems := hcl.Index(args[0], args[1], nil)
	switch {
	case !problems.HasErrors():
		return value, nil
	case len(args) > 2:
		return args[2], nil
	}
	return cty.NilVal, problems
}

func replace(args []cty.Value) (cty.Value, error) {
	pattern := text(args[1])
	if len(pattern) < 2 || pattern[0] != '/' || pattern[len(pattern)-1] != '/' {
		return stdlib.Replace(args[0], args[1], args[2])
	}
	expression, err := regexp.Compile(pattern[1 : len(pattern)-1])
	if err != nil {
		return cty.NilVal, err
	}
	return cty.StringVal(expression.ReplaceAllString(text(args[0]), text(args[2]))), nil
}

// read returns a file that the configuration names. One that is missing here may exist where it is applied.
func (e *evaluator) read(path string) (file, data string, ok bool) {
	file = path
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "~") {
		file = filepath.Join(e.root, path)
	}
	err := fmt.Errorf("cannot read %s: there is no such file", file)
	if info, statErr := os.Stat(file); statErr == nil && info.Mode().IsRegular() {
		data, err = source.Read(file)
	}
	if err != nil {
		e.unknown(e.at, err.Error())
	}
	return file, data, err == nil
}

func (e *evaluator) file(path string) string {
	file, data, ok := e.read(path)
	if !ok {
		return source.Hole
	}
	e.origins[data] = source.In(file)
	return data
}

func (e *evaluator) templateFile(args []cty.Value) (cty.Value, error) {
	file, data, ok := e.read(text(args[0]))
	if !ok {
		return cty.DynamicVal, nil
	}
	parsed := e.templates[file]
	if parsed == nil {
		if line := source.TooDeep(data); line > 0 {
			e.fail(source.In(file)(line).Errorf("the template is nested too deeply"))
			return cty.DynamicVal, nil
		}
		var problems hcl.Diagnostics
		if parsed, problems = hclsyntax.ParseTemplate([]byte(data), file, hcl.InitialPos); problems.HasErrors() {
			e.fail(syntaxError(file, problems))
			return cty.DynamicVal, nil
		}
		e.adapt(parsed)
		e.templates[file] = parsed
	}
	return e.evalIn(parsed, args[1].AsValueMap), nil
}
