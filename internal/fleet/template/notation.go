package template

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"kedge/internal/values"
)

// notation makes a helper of an encoder. One unknown entry makes the whole text unknown.
func notation(encode func(out io.Writer, value any) error) func(*Scope, []any) (any, error) {
	return func(s *Scope, args []any) (any, error) {
		value, err := s.made(args[0])
		if err != nil || isUnknown(value) {
			return value, err
		}
		var out strings.Builder
		err = encode(&out, unmarked(value))
		return strings.TrimSuffix(out.String(), "\n"), err
	}
}

func toJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func toYAML(out io.Writer, value any) error {
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	// A node keeps the encoder from quoting or respelling a number.
	plain := mapScalars(value, func(scalar any) any {
		if number, is := scalar.(json.Number); is {
			return &yaml.Node{Kind: yaml.ScalarNode, Value: string(number)}
		}
		return scalar
	})
	return errors.Join(encoder.Encode(plain), encoder.Close())
}

// toTOML leaves out a key that is null, as TOML has no such value.
func toTOML(out io.Writer, value any) error {
	if _, err := asMap(value); err != nil || value == absent {
		return err
	}
	var fault error
	typed := mapScalars(value, func(scalar any) any {
		text, _ := Text(scalar)
		var err error
		switch kindOf(scalar) {
		case "int":
			scalar, err = json.Number(text).Int64()
		case "float64":
			scalar, err = json.Number(text).Float64()
		}
		if err != nil {
			fault = errors.New("a number is too large for TOML")
		}
		return scalar
	})
	if fault != nil {
		return fault
	}
	return toml.NewEncoder(out).Encode(typed)
}

// mapScalars is values.MapScalars for a value whose keys may be marked.
func mapScalars(value any, change func(any) any) any {
	return values.MapScalars(value, func(scalar any) any {
		if wrapped, is := scalar.(outsideKey); is {
			return mapScalars(wrapped.entry, change)
		}
		return change(scalar)
	})
}
