package template

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// absent is what get yields for a key that is not there.
const absent = ""

// Text writes a scalar as it was spelt.
func Text(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return value, nil
	case *traced:
		return value.text, nil
	case json.Number:
		return string(value), nil
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	case Unknown:
		return "{{ " + value.Key + " }}", nil
	case nil, []any, map[string]any:
		return "", fmt.Errorf("cannot write %s as text; use range, join, toJson or toYaml", describe(value))
	}
	return fmt.Sprint(value), nil
}

func texts(values []any) ([]string, error) {
	result := make([]string, len(values))
	for i, value := range values {
		var err error
		if result[i], err = Text(value); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// describe names the kind of a value and not the value, which may be a secret.
func describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "a single value"
}

func isUnknown(value any) bool {
	_, is := value.(Unknown)
	return is
}

// Truth is Go's, except that the words false, no and off are false: labels are always text.
func Truth(value any) bool {
	switch value := value.(type) {
	case nil:
		return false
	case bool:
		return value
	case *traced:
		return Truth(value.text)
	case string:
		return value != "" && !strings.EqualFold(value, "false") && !strings.EqualFold(value, "no") && !strings.EqualFold(value, "off")
	case []any:
		return len(value) > 0
	case map[string]any:
		return len(value) > 0
	}
	text, _ := Text(value)
	number, err := strconv.ParseFloat(text, 64)
	return err != nil || number != 0
}

// compare orders two numbers by value, and anything else by its text.
func compare(a, b string) int {
	x, xIsNumber := parseNumber(a)
	y, yIsNumber := parseNumber(b)
	if xIsNumber && yIsNumber {
		return x.Cmp(y)
	}
	return cmp.Compare(a, b)
}

func parseNumber(text string) (*big.Float, bool) {
	const precision, longest = 256, 64
	if _, err := strconv.ParseFloat(text, 64); err != nil || len(text) > longest {
		return nil, false
	}
	number, _, err := big.ParseFloat(text, 10, precision, big.ToNearestEven)
	return number, err == nil
}

// scalar lets printf treat a value as text or as a number, as the verb asks.
type scalar struct {
	text string
	err  *error
}

func (s scalar) Format(out fmt.State, verb rune) {
	var value any = s.text
	var err error
	switch {
	case strings.ContainsRune("dboxX", verb):
		value, err = strconv.ParseInt(s.text, 10, 64)
	case strings.ContainsRune("efg", verb):
		value, err = strconv.ParseFloat(s.text, 64)
	}
	if err != nil {
		*s.err = fmt.Errorf("%%%c is given something other than its kind of number", verb)
	}
	fmt.Fprintf(out, fmt.FormatString(out, verb), value)
}
