package template

import (
	"errors"
	"fmt"
	"html"
	"math"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"kedge/internal/phrase"
)

// A helper is a function that templates call. It is never given an Unknown as an argument.
type helper struct {
	usage       string
	least, most int
	flow        flow
	run         func(s *Scope, args []any) (any, error)
}

var helpers = sync.OnceValue(func() map[string]helper {
	const many = math.MaxInt
	return map[string]helper{
		"and":        {"and A B...", 1, many, rewrites, nil},
		"or":         {"or A B...", 1, many, rewrites, nil},
		"not":        {"not A", 1, 1, rewrites, func(_ *Scope, args []any) (any, error) { return !Truth(args[0]), nil }},
		"eq":         {"eq A B...", 2, many, measures, onText(func(t []string) any { return slices.Contains(t[1:], t[0]) })},
		"ne":         {"ne A B", 2, 2, measures, onText(func(t []string) any { return t[0] != t[1] })},
		"lt":         {"lt A B", 2, 2, measures, onText(func(t []string) any { return compare(t[0], t[1]) < 0 })},
		"le":         {"le A B", 2, 2, measures, onText(func(t []string) any { return compare(t[0], t[1]) <= 0 })},
		"gt":         {"gt A B", 2, 2, measures, onText(func(t []string) any { return compare(t[0], t[1]) > 0 })},
		"ge":         {"ge A B", 2, 2, measures, onText(func(t []string) any { return compare(t[0], t[1]) >= 0 })},
		"len":        {"len A", 1, 1, measures, length},
		"index":      {"index MAP KEY...", 2, many, selects, index},
		"get":        {"get MAP KEY...", 1, many, selects, get},
		"default":    {"default FALLBACK VALUE", 2, 2, selects, fallback},
		"print":      {"print A...", 1, many, concatenates, func(s *Scope, args []any) (any, error) { return join(s, []any{"", args}) }},
		"println":    {"println A...", 0, many, concatenates, printLine},
		"slice":      {"slice LIST FROM TO", 2, 3, measures, slice},
		"html":       {"html TEXT", 1, 1, rewrites, onText(func(t []string) any { return html.EscapeString(t[0]) })},
		"printf":     {"printf FORMAT A...", 1, many, formats, printf},
		"join":       {"join SEPARATOR LIST", 2, 2, concatenates, join},
		"indent":     {"indent WIDTH TEXT", 2, 2, rewrites, indent},
		"quote":      {"quote TEXT", 1, 1, rewrites, onText(func(t []string) any { return strconv.Quote(t[0]) })},
		"shellQuote": {"shellQuote TEXT", 1, 1, rewrites, onText(func(t []string) any { return phrase.ShellWord(t[0]) })},
		"shellCode":  {"shellCode TEXT", 1, 1, vouches, onText(func(t []string) any { return t[0] })},
		"urlquery":   {"urlquery TEXT", 1, 1, rewrites, onText(func(t []string) any { return url.QueryEscape(t[0]) })},
		"toJson":     {"toJson VALUE", 1, 1, rewrites, notation(toJSON)},
		"toYaml":     {"toYaml VALUE", 1, 1, rewrites, notation(toYAML)},
		"toToml":     {"toToml MAP", 1, 1, rewrites, notation(toTOML)},

		"add": {"add A B...", 2, many, inspects, arithmetic((*big.Int).Add)},
		"sub": {"sub A B", 2, 2, inspects, arithmetic((*big.Int).Sub)},
		"mul": {"mul A B...", 2, many, inspects, arithmetic((*big.Int).Mul)},
		"div": {"div A B", 2, 2, inspects, arithmetic(dividing((*big.Int).Quo))},
		"mod": {"mod A B", 2, 2, inspects, arithmetic(dividing((*big.Int).Rem))},
		"min": {"min A...", 1, many, inspects, arithmetic(least)},
		"max": {"max A...", 1, many, inspects, arithmetic(greatest)},

		"split":      {"split SEPARATOR TEXT", 2, 2, inspects, split},
		"splitList":  {"splitList SEPARATOR TEXT", 2, 2, inspects, split},
		"replace":    {"replace OLD NEW TEXT", 3, 3, rewrites, scanning(replace)},
		"contains":   {"contains PART TEXT", 2, 2, inspects, textLast(strings.Contains)},
		"hasPrefix":  {"hasPrefix PREFIX TEXT", 2, 2, inspects, textLast(strings.HasPrefix)},
		"hasSuffix":  {"hasSuffix SUFFIX TEXT", 2, 2, inspects, textLast(strings.HasSuffix)},
		"regexMatch": {"regexMatch PATTERN TEXT", 2, 2, inspects, scanning(regexMatch)},
		"trim":       {"trim TEXT", 1, 1, rewrites, unary(strings.TrimSpace)},
		"trimPrefix": {"trimPrefix PREFIX TEXT", 2, 2, rewrites, textLast(strings.TrimPrefix)},
		"trimSuffix": {"trimSuffix SUFFIX TEXT", 2, 2, rewrites, textLast(strings.TrimSuffix)},
		"upper":      {"upper TEXT", 1, 1, rewrites, unary(strings.ToUpper)},
		"lower":      {"lower TEXT", 1, 1, rewrites, unary(strings.ToLower)},
		"b64enc":     {"b64enc TEXT", 1, 1, rewrites, unary(encodeBase64)},
		"b64dec":     {"b64dec TEXT", 1, 1, inspects, decodeBase64},
		"sha256":     {"sha256 TEXT", 1, 1, rewrites, unary(hexSHA256)},
		"sha256sum":  {"sha256sum TEXT", 1, 1, rewrites, unary(hexSHA256)},

		"list":    {"list A...", 0, many, selects, makeList},
		"append":  {"append LIST A", 2, 2, selects, appendTo},
		"concat":  {"concat LIST...", 1, many, selects, concat},
		"has":     {"has A LIST", 2, 2, inspects, has},
		"dict":    {"dict KEY VALUE...", 0, many, selects, makeDict},
		"keys":    {"keys MAP", 1, 1, selects, keys},
		"hasKey":  {"hasKey MAP KEY", 2, 2, selects, hasKey},
		"kindIs":  {"kindIs KIND A", 2, 2, selects, kindIs},
		"ternary": {"ternary YES NO CONDITION", 3, 3, selects, ternary},
		"include": {`include "NAME" VALUE`, 1, 2, concatenates, nil},

		"fail":   {`fail "WHY"`, 1, 1, rewrites, nil},
		"secret": {"secret params.NAME", 1, 1, rewrites, nil},
	}
})

func onText(run func([]string) any) func(*Scope, []any) (any, error) {
	return func(_ *Scope, args []any) (any, error) {
		words, err := texts(args)
		if err != nil {
			return nil, err
		}
		return run(words), nil
	}
}

func length(_ *Scope, args []any) (any, error) {
	switch value := args[0].(type) {
	case []any:
		return len(value), nil
	case map[string]any:
		return len(value), nil
	}
	text, err := Text(args[0])
	return len(text), err
}

func index(s *Scope, args []any) (any, error) {
	keys, err := texts(args[1:])
	if err != nil {
		return nil, err
	}
	value, err := s.follow(args[0], Ref{Keys: keys})
	if missing, is := errors.AsType[missingKeyError](err); is {
		var from origin
		if from.add(args[1:]); from.secret {
			missing.ref.Keys, missing.key = []string{"(a secret)"}, ""
			err = missing
		}
	}
	return value, err
}

// slice cuts a list, or the bytes of a text.
func slice(s *Scope, args []any) (any, error) {
	size, err := length(s, args)
	if err != nil {
		return nil, err
	}
	bounds := []int{0, size.(int)}
	for i, arg := range args[1:] {
		text, _ := Text(arg)
		if bounds[i], err = strconv.Atoi(text); err != nil {
			return nil, errors.New("the bounds must be whole numbers")
		}
	}
	if !slices.IsSorted([]int{0, bounds[0], bounds[1], size.(int)}) {
		return nil, fmt.Errorf("%d to %d is outside its length of %d", bounds[0], bounds[1], size)
	}
	if list, is := args[0].([]any); is {
		return list[bounds[0]:bounds[1]], nil
	}
	text, err := Text(args[0])
	if err != nil {
		return nil, err
	}
	return text[bounds[0]:bounds[1]], nil
}

func printLine(s *Scope, args []any) (any, error) {
	line, err := join(s, []any{" ", args})
	return fmt.Sprint(line, "\n"), err
}

func get(s *Scope, args []any) (any, error) {
	keys, err := texts(args[1:])
	if err != nil {
		return nil, err
	}
	value := args[0]
	for _, key := range keys {
		var found bool
		if value, found = s.child(value, key); !found {
			return absent, nil
		}
	}
	return value, nil
}

// fallback keeps false and 0, which somebody set on purpose.
func fallback(_ *Scope, args []any) (any, error) {
	if args[1] == nil || args[1] == absent {
		return args[0], nil
	}
	return args[1], nil
}

// affords refuses text that would pass the output limit before it is made.
func (s *Scope) affords(size int) error {
	defer func() { s.output -= size }()
	return s.spend(size)
}

func printf(s *Scope, args []any) (any, error) {
	words, err := texts(args)
	if err != nil {
		return nil, err
	}
	format, operands, widest := words[0], make([]any, len(words)-1), 0
	for i, word := range words[1:] {
		operands[i], widest = scalar{word, &err}, max(widest, len(word))
	}
	size := 0
	for _, verb := range strings.Split(format, "%")[1:] {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# .[]0123456789"))]
		for digits := range strings.FieldsFuncSeq(flags, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.Atoi(digits)
			size += min(width, maxOutput+1)
		}
		size += widest
	}
	if err := s.affords(size); err != nil {
		return nil, err
	}
	text := fmt.Sprintf(format, operands...)
	if strings.Contains(text, "%!") && !slices.ContainsFunc(words, func(w string) bool { return strings.Contains(w, "%!") }) {
		return nil, errors.New("the format does not fit its arguments")
	}
	return text, err
}

// join takes its separator and its list in either order.
func join(s *Scope, args []any) (any, error) {
	separator, collection := args[0], args[1]
	if _, listFirst := separator.([]any); listFirst {
		separator, collection = collection, separator
	}
	list, err := asList(collection)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(list, isUnknown) {
		return s.noteWithin(list), nil
	}
	words, err := texts(append([]any{separator}, list...))
	if err != nil {
		return nil, err
	}
	size := 0
	for _, word := range words[1:] {
		size += len(word) + len(words[0])
	}
	if err := s.affords(size); err != nil {
		return nil, err
	}
	return strings.Join(words[1:], words[0]), nil
}

func indent(s *Scope, args []any) (any, error) {
	words, err := texts(args)
	if err != nil {
		return nil, err
	}
	width, err := strconv.ParseUint(words[0], 10, 16)
	if err != nil {
		return nil, errors.New("the width must be a small whole number")
	}
	if err := s.affords(int(width) * (1 + strings.Count(words[1], "\n"))); err != nil {
		return nil, err
	}
	var out strings.Builder
	padding := strings.Repeat(" ", int(width))
	for line := range strings.Lines(words[1]) {
		if line != "\n" {
			out.WriteString(padding)
		}
		out.WriteString(line)
	}
	return out.String(), nil
}
