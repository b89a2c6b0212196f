package fleet_test

import (
	"testing"

	"kedge/internal/fleet"
)

func TestMistakesInSettings(t *testing.T) {
	setting := func(name, fields string) string {
		return "@Setting " + name + "\ndesired: {path: /f, " + fields + "}\n"
	}
	for documents, want := range map[string]string{
		setting("a", "format: json, set: {s: {a: 1}}") + setting("b", "format: json, set: {s: {a: 2, b: 2}}"): "both manage the key s.a of /f",
		setting("a", "format: json, set: {s: {t: {a: 1}}}") + setting("b", "format: json, unset: [s]"):        "both manage the key s of /f",
		setting("a", "format: sshd, set: {Port: 1}") + setting("b", "format: sshd, unset: [port]"):            "both manage the key port of /f",
		setting("a", `format: env, set: {A: "{{ secrets.a }}"}`) + setting("b", "format: env, set: {A: 1}"):   "both manage the key A of /f",
		setting("a", "format: env, set: {A: 1}") + "@File f\ndesired: {path: /f, content: x}\n":               "both manage the content of /f",

		setting("a", "format: env, set: {A: 1}, unset: [A]"):                "Setting[a] names the key A twice",
		setting("a", "format: env"):                                         "it needs desired.set or desired.unset",
		setting("a", "format: flat, set: {a: 1}"):                           "it needs desired.separator",
		setting("a", "format: json, separator: =, set: {a: 1}"):             "only for the formats flat and ini",
		setting("a", "format: ini, separator: ' ', set: {a: 1}"):            "has a separator other than = or :",
		setting("a", `format: json, unset: ['"a"b']`):                       "a dot must follow",
		setting("a", `format: json, unset: [a..b]`):                         "is no key",
		setting("a", `format: env, set: {A: "{{ secrets.a }}", b-c: 1}`):    "cannot be written as env: b-c is not the name of a variable",
		setting("a", `format: ini, set: {s: {a: "{{ print \"1\\nb\" }}"}}`): "s.a must be one line",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(t, tree("\n"+documents)).Resolve(fleet.Target{Host: "h", Secret: secretsOf(map[string]string{"a": "x"})})
			failsWith(t, err, want)
		})
	}
}

func TestASettingMayWaitForValuesAndFacts(t *testing.T) {
	report := fleet.Validate(tree(`
@Host h
@Setting a
desired: {path: /f, format: ini, set: {s: "{{ values.section }}", t: {a: "{{ values.a }}", b: "x {{ facts.rack }}", c: ["{{ values.c }}"]}}}
@Setting b
desired: {path: /f, format: ini, set: {s: {b: 1}}}
@Setting c
desired: {path: /g, format: env, set: "{{ values.env }}", unset: ["{{ values.old }}"]}
@Setting d
desired: {path: /g, format: env, set: {"{{ values.name }}": 1, "A_{{ values.name }}": 1}}
@Setting e
desired: {path: /h, format: sshd, set: {Banner: "{{ if values.banner }}/b{{ end }}", Match User a: "{{ values.block }}"}}
@Setting f
desired: {path: /i, format: flat, separator: "{{ values.separator }}", set: {a: 1}}
`), fleet.Target{})
	if len(report.Errors) > 0 || len(report.Unchecked) == 0 {
		t.Errorf("errors: %v\nnot checked: %v", report.Errors, report.Unchecked)
	}
}
