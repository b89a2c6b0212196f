package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/conffile"
	"kedge/internal/schema"
)

// Setting is some keys of a configuration file whose other keys belong to somebody else.
type Setting struct {
	Path string `json:"path"`
	conffile.Syntax
	// Entries has the keys to set, sorted, and then those to remove.
	Entries []conffile.Entry `json:"entries,omitempty"`
	Validation
}

var settingDefinition = Definition{
	About: "Some keys of a configuration file that is otherwise left alone.",
	Fields: []*schema.Field{
		filePathField,
		{Name: "format", Kind: schema.Choice("ini", "json", "yaml", "toml", "env", "sshd", "flat"), About: "How the file is written.", Flags: schema.Required | schema.Identity},
		{Name: "set", Kind: schema.NestedMap(func(m map[string]any) (any, error) { return m, nil }), About: "The keys and their values. A nested map is a section or an object."},
		{Name: "unset", Kind: schema.ListOf(schema.FilledLine, ""), About: "The keys to remove, with dots between nested names.", Flags: schema.Identity},
		{Name: "separator", Kind: schema.TextOf(separator), About: `What stands between a key and its value, such as " " or " = ". Needed for flat, and allowed for ini.`, Flags: schema.Identity},
		validateField,
	},
	check: checkSetting,
	build: func(v schema.Values) Desired {
		setting, _ := settingOf(v) // checkSetting has reported it
		return setting
	},
}

func settingOf(v schema.Values) (*Setting, error) {
	d := &Setting{Path: v.Text("path"), Validation: validation(v)}
	d.Format, d.Separator = conffile.Format(v.Text("format")), v.Text("separator")
	if d.Format == conffile.SSHD && v["validate"] == nil {
		d.Validator = "sshd"
	}
	d.Entries = conffile.Entries(schema.Get[map[string]any](v, "set"))
	if pending, waits := v["set"].(schema.Pending); waits {
		set, _ := pending.Written.(map[string]any)
		d.Entries = slices.DeleteFunc(conffile.Entries(set), isUnplaced)
	}
	for _, text := range v.List("unset") {
		key, err := d.ParseKey(text)
		if err != nil {
			return d, err
		}
		d.Entries = append(d.Entries, conffile.Entry{Key: key, Unset: true})
	}
	return d, nil
}

// isUnplaced reports whether it is unknown which keys a pending entry owns: its key keeps a placeholder, or
// its value may turn out to be a section.
func isUnplaced(e conffile.Entry) bool {
	switch e.Value.(type) {
	case string, bool, conffile.Number, []any:
		return strings.Contains(e.Key.String(), "{{")
	}
	return true
}

func checkSetting(v schema.Values) error {
	if v.Count("set", "unset") == 0 {
		return schema.Incomplete("desired.set or desired.unset")
	}
	d, err := settingOf(v)
	switch {
	case d.Format == "": // it is pending
		return nil
	case err != nil:
		return schema.FieldError{Slot: "unset", Message: "unsets " + err.Error()}
	case d.Format == conffile.Flat && v["separator"] == nil:
		return schema.Incomplete(`desired.separator, such as " " or " = "`)
	case d.Format == conffile.INI && !slices.Contains([]string{"=", ":"}, strings.TrimSpace(d.Separator)) && d.Separator != "":
		return schema.FieldError{Slot: "separator", Message: "has a separator other than = or :, which no INI file has"}
	case d.Format != conffile.Flat && d.Format != conffile.INI && v["separator"] != nil:
		return schema.FieldError{Slot: "separator", Message: "has a separator, which is only for the formats flat and ini"}
	}
	_, waits := v["set"].(schema.Pending)
	return d.checkEntries(waits)
}

func (d *Setting) checkEntries(waits bool) error {
	seen := make(map[string]bool, len(d.Entries))
	for _, e := range d.Entries {
		slot := "set"
		if e.Unset {
			slot = "unset"
		}
		// Values that wait for a secret or a fact are checked once they are whole.
		e.Unset = e.Unset || waits
		if err := d.Check(e); err != nil {
			return schema.FieldError{Slot: slot, Message: fmt.Sprintf("cannot be written as %s: %v", d.Format, err)}
		}
		key := d.Canonical(e.Key).String()
		if seen[key] {
			return schema.FieldError{Slot: slot, Message: "names the key " + e.Key.String() + " twice"}
		}
		seen[key] = true
	}
	return nil
}

func separator(text string) (string, error) {
	if text == "" {
		return "", errors.New("must not be empty")
	}
	if !schema.IsLine(text) || strings.ContainsAny(text, `#"'\`) || len(strings.Fields(text)) > 1 {
		return "", schema.MustBe(`spaces, a mark such as "=", or both`, text)
	}
	return text, nil
}

// Footprint implements Desired. A Setting with one key has that key for its target.
func (d *Setting) Footprint() Footprint {
	f := Footprint{Target: Target{Type: TypeSetting, Name: d.Path}, Path: d.Path, Form: FormEdit, Validation: d.Validation}
	if len(d.Entries) == 1 {
		f.Target.Detail = strings.Join(d.Canonical(d.Entries[0].Key), DetailSeparator)
	}
	return f
}

// Aspects implements Desired. A key that is unset has none, since pruning never brings back what was removed.
func (d *Setting) Aspects() []string {
	if slices.ContainsFunc(d.Entries, func(e conffile.Entry) bool { return !e.Unset }) {
		return []string{AspectExists}
	}
	return nil
}

// Parts implements Divisible.
func (d *Setting) Parts() []Desired {
	parts := make([]Desired, len(d.Entries))
	for i := range d.Entries {
		parts[i] = &Setting{Path: d.Path, Syntax: d.Syntax, Entries: d.Entries[i : i+1]}
	}
	return parts
}
