package conffile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"kedge/internal/values"
)

// Number is a number as it was written. A format of lines takes any spelling, and the others that of JSON.
type Number = json.Number

// verbatim is a value that is written as it is.
type verbatim string

// opaque stands for something in a file that equals no declared value.
type opaque string

// numeral is the one spelling of a number. A whole number and a fraction always differ.
type numeral string

func numeralOf(text string) numeral {
	if !strings.ContainsAny(text, ".eE") {
		return numeral(text)
	}
	number, _ := strconv.ParseFloat(text, 64) // one that is out of range is infinite to its reader too
	return numeral(strconv.FormatFloat(number, 'e', -1, 64))
}

func isNumber(text string) bool {
	return madeOf(text, "+-.") && strings.ContainsAny(text[:1], "-0123456789") && json.Valid([]byte(text))
}

// withNumbers turns the numbers that templates have computed into Numbers.
func withNumbers(value any) any {
	return values.MapScalars(value, func(leaf any) any {
		switch leaf := leaf.(type) {
		case int, int64:
			return Number(fmt.Sprint(leaf))
		case float64:
			return Number(strconv.FormatFloat(leaf, 'f', -1, 64))
		}
		return leaf
	})
}

// meaning makes declared and decoded values comparable.
func meaning(value any) any {
	return values.MapScalars(value, func(leaf any) any {
		switch leaf := leaf.(type) {
		case Number:
			return numeralOf(string(leaf))
		case int64:
			return numeral(strconv.FormatInt(leaf, 10))
		case float64:
			return numeral(strconv.FormatFloat(leaf, 'e', -1, 64))
		}
		return leaf
	})
}

// data is the meaning of a file in a format of trees.
type data map[string]any

func (d data) has(e Entry) bool {
	table := d
	for _, name := range e.Key.parent() {
		table, _ = table[name].(map[string]any)
	}
	value, there := table[e.Key.name()]
	return there != e.Unset && (e.Unset || reflect.DeepEqual(value, meaning(e.Value)))
}

// rest also leaves out the containers that are empty without the key.
func (d data) rest(key Key) any {
	others := map[string]any{}
	maps.Copy(others, d)
	inner, nested := d[key[0]].(map[string]any)
	if nested && len(key) > 1 {
		inner = data(inner).rest(key[1:]).(map[string]any)
		others[key[0]] = inner
	}
	if len(key) == 1 || len(inner) == 0 && (nested || d[key[0]] == nil) {
		delete(others, key[0])
	}
	return others
}

func checkTree(format Format, value any) error {
	var inner []any
	switch value := value.(type) {
	case nil:
		if format == TOML {
			return errors.New("is null, which TOML does not have")
		}
	case string:
		if !utf8.ValidString(value) {
			return errors.New("is not UTF-8")
		}
	case Number:
		if !isNumber(string(value)) {
			return errors.New("is a number that programs read differently: write it in plain decimal, or in quotes for text")
		}
	case []any:
		inner = value
	case map[string]any:
		inner = slices.Collect(maps.Values(value))
	}
	for _, item := range inner {
		if err := checkTree(format, item); err != nil {
			return err
		}
	}
	return nil
}

// notation is how a format of trees writes a value.
type notation struct {
	text, name func(string) string
	number     func(string) string
	// assign stands after a name, and comma between the items of one line.
	assign, comma string
	// indent and step are those of the value's line and of each level. With no step, it takes one line.
	indent, step, newline string
}

func (n notation) spell(value any) string {
	inner := n
	inner.indent += n.step
	var items []string
	switch value := value.(type) {
	case verbatim:
		return string(value)
	case string:
		return n.text(value)
	case bool:
		return strconv.FormatBool(value)
	case Number:
		if n.number != nil {
			return n.number(string(value))
		}
		return string(value)
	case []any:
		for _, item := range value {
			items = append(items, inner.spell(item))
		}
		return "[" + n.join(items) + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			items = append(items, inner.member(name, value[name]))
		}
		return "{" + n.join(items) + "}"
	}
	return "null"
}

func (n notation) member(name string, value any) string {
	return n.name(name) + n.assign + n.spell(value)
}

func (n notation) join(items []string) string {
	if n.step == "" || len(items) == 0 {
		return strings.Join(items, n.comma)
	}
	lead := n.newline + n.indent + n.step
	return lead + strings.Join(items, ","+lead) + n.newline + n.indent
}

// nest puts a value into one map for each name.
func nest(names Key, value any) any {
	for _, name := range slices.Backward(names) {
		value = map[string]any{name: value}
	}
	return value
}
