package operator

import (
	"encoding/json"
	"fmt"
	"strings"

	"kedge/internal/cli/input"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
	"kedge/internal/values"
)

const valuesField = "config_values"

// withValues adds the flags that edit an object's layer of values, which apply in this order, and those of the
// change that follows.
func withValues(options ...option) []option {
	options = append(options,
		option{flag: "values", field: valuesField, help: "replace all its values with those of a YAML or JSON `FILE`", read: readValues},
		option{flag: "unset", field: valuesField, help: "remove the value at `a.b` (repeatable)", read: unsetValue, edits: true},
		option{flag: "set", field: valuesField, help: "set one value, as `a.b=VALUE`: JSON if it is that, else text (repeatable)", read: setValue, edits: true},
	)
	return append(options, editOptions()...)
}

func readValues(_ *call, _ any, file string) (any, error) {
	layer, err := input.Mapping(file)
	if err == nil && len(layer) == 0 {
		// A generator that failed leaves such a file, and it would wipe the layer.
		err = fmt.Errorf("%q holds no values; to remove some, use --unset", file)
	}
	return layer, err
}

// fieldsOf is the map that a field holds, or a new one.
func fieldsOf(value any) fields {
	if object, _ := value.(fields); object != nil {
		return object
	}
	return fields{}
}

func cutPair(text string) (key, value string, err error) {
	key, value, found := strings.Cut(text, "=")
	if key = strings.TrimSpace(key); !found || key == "" {
		return "", "", fmt.Errorf("%q is not KEY=VALUE", text)
	}
	return key, value, nil
}

func setValue(_ *call, before any, text string) (any, error) {
	path, spelt, err := cutPair(text)
	if err != nil {
		return nil, err
	}
	layer := fieldsOf(before)
	parent, key, err := descend(layer, path)
	if err == nil {
		parent[key], err = parseValue(spelt)
	}
	return layer, err
}

func unsetValue(_ *call, before any, path string) (any, error) {
	layer := fieldsOf(before)
	parent, key, err := descend(layer, path)
	if _, found := parent[key]; err == nil && !found {
		err = fmt.Errorf("there is no value at %s", path)
	}
	delete(parent, key)
	return layer, err
}

// descend returns the map that holds a path's last key, and makes the maps on the way. \. is a dot in a key.
func descend(layer fields, path string) (parent fields, key string, err error) {
	keys := strings.Split(strings.ReplaceAll(path, `\.`, "\x00"), ".")
	parent = layer
	for i := range keys {
		switch keys[i] = strings.ReplaceAll(keys[i], "\x00", "."); {
		case keys[i] == "":
			return nil, "", fmt.Errorf("%q has an empty key", path)
		case strings.HasSuffix(keys[i], "]"):
			return nil, "", fmt.Errorf("%s: a list is set whole, as in ports=[80,443]", path)
		case i == len(keys)-1:
			continue
		case parent[keys[i]] == nil:
			parent[keys[i]] = fields{}
		}
		var isMap bool
		if parent, isMap = parent[keys[i]].(fields); !isMap {
			return nil, "", fmt.Errorf("%s is not a map, so it has no keys; --unset removes it", joinPath(keys[:i+1]))
		}
	}
	return parent, keys[len(keys)-1], nil
}

func joinPath(keys []string) string {
	return strings.NewReplacer(".", `\.`, "\x00", ".").Replace(strings.Join(keys, "\x00"))
}

// parseValue reads JSON, whose numbers keep their digits, and takes anything else for text.
func parseValue(text string) (any, error) {
	var holder protocol.Values
	if json.Valid([]byte(text)) {
		err := json.Unmarshal([]byte(`{"value":`+text+`}`), &holder)
		return holder["value"], err
	}
	within := func(first, last string) bool { return strings.HasPrefix(text, first) && strings.HasSuffix(text, last) }
	if within("[", "]") || within("{", "}") && !strings.HasPrefix(text, "{{") {
		return nil, fmt.Errorf(`%s is not JSON: write a list as '["a","b"]', a map as '{"a":1}', or this text as '%s'`, text, spell(text))
	}
	return text, nil
}

// spell writes a value as JSON, which --set reads back the same.
func spell(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSpace(text.String())
}

// spellLayer has a line for each value of a layer.
func spellLayer(layer protocol.Values) string {
	var lines strings.Builder
	for _, leaf := range values.Explain(values.Replace, values.Layer{Values: layer}) {
		fmt.Fprintf(&lines, "%s = %s\n", joinPath(leaf.Path), spell(leaf.Value))
	}
	return lines.String()
}

func setLabel(_ *call, before any, text string) (any, error) {
	key, value, err := cutPair(text)
	all := fieldsOf(before)
	all[key] = value
	return all, err
}

func unsetLabel(_ *call, before any, key string) (any, error) {
	all := fieldsOf(before)
	if all[key] == nil {
		return nil, fmt.Errorf("it has no label %q", key)
	}
	delete(all, key)
	return all, nil
}

func printMergedValues(c *call, merged protocol.MergedValues) {
	var rows [][]terminal.Cell
	for _, source := range merged.Sources {
		rows = append(rows, terminal.Cells(source.Path, source.Layer, spell(source.Value)))
	}
	if rows == nil {
		c.note(terminal.Plain, "%s has no values from the server.", c.args[0])
	} else {
		c.table([]string{"PATH", "FROM", "VALUE"}, rows)
	}
	if merged.Error != "" {
		c.say(terminal.Red, "They do not render: %s", merged.Error)
	}
	for _, waiting := range merged.Waiting {
		printWaiting(c, waiting)
	}
}

func printWaiting(c *call, waiting protocol.WaitingChange) {
	c.blank()
	c.say(state(waiting.Status).Style, "Change %d is %s, and has not reached it (%s)", waiting.Number, waiting.Status, spellChange(waiting.Layer, waiting.Keys, 0))
	for _, source := range waiting.Values {
		if source.Layer == "" {
			c.tell("  %s would go", source.Path)
		} else {
			c.tell("  %s would be %s", source.Path, spell(source.Value))
		}
	}
}
