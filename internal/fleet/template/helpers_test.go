package template_test

import (
	"errors"
	"strings"
	"testing"

	"kedge/internal/fleet/template"
)

func TestHelpers(t *testing.T) {
	for source, want := range map[string]string{
		`{{ add 1 2 labels.rack }} {{ sub 1 3 }} {{ mul 2 3 4 }} {{ div -7 2 }} {{ mod -7 2 }} {{ min 3 -1 2 }} {{ max 3 "010" }}`:                                                                           "15 -2 24 -3 -1 -1 10",
		`{{ toJson (add 1 (len values.list)) }} {{ if sub 2 2 }}y{{ else }}n{{ end }}`:                                                                                                                       "4 n",
		`{{ split "," "a,,b" | toJson }} {{ splitList "" "ab" | toJson }} {{ split "," "" | toJson }}`:                                                                                                       `["a","","b"] ["a","b"] [""]`,
		`{{ host | replace "-" "_" | upper }} {{ lower "AÄ" }} [{{ trim " a b\n" }}] {{ trimPrefix "web" host }} {{ trimSuffix "-1" host }}`:                                                                 "WEB_1 aä [a b] -1 web",
		`{{ contains "b-" host }} {{ contains host "b-" }} {{ hasPrefix "web" host }} {{ hasSuffix "web" host }}`:                                                                                            "true false true false",
		`{{ regexMatch "^web-[0-9]+$" host }} {{ regexMatch "^a$" "a\nb" }}`:                                                                                                                                 "true false",
		`{{ b64enc "a?>" }} {{ b64dec "YT8+\n" }} {{ slice (sha256 "abc") 0 8 }} {{ eq (sha256 1) (sha256sum 1) }}`:                                                                                          "YT8+ a?> ba7816bf true",
		`{{ keys values.map | join "," }} {{ keys (get values.none) | len }} {{ hasKey values "zero" }} {{ hasKey values "nothing" }}`:                                                                       "a,z 0 true false",
		`{{ dict "b" (list 1 "2" true) "a" (dict) "c" (list) | toJson }} {{ toJson list }} {{ toJson dict }}`:                                                                                                `{"a":{},"b":[1,"2",true],"c":[]} [] {}`,
		`{{ $l := slice values.list 0 1 }}{{ append $l "x" | join "" }} {{ concat values.list $l (get values.none) | join "" }}`:                                                                             "ax abca",
		`{{ has "b" values.list }} {{ has 12 (list labels.rack) }} {{ has "x" values.list }} {{ ternary "y" "n" labels.tls }}`:                                                                               "true true false n",
		`{{ kindIs "map" values.map }} {{ kindIs "slice" values.list }} {{ kindIs "int" values.zero }} {{ kindIs "float64" values.version }} {{ kindIs "string" secrets.a }} {{ kindIs "int" labels.rack }}`: "true true true true true false",
		`{{ toToml (dict "t" values.my-app "s" "it's" "n" 1 "f" 1.5) }}`:                                                                                                                                     "f = 1.5\nn = 1\ns = \"it's\"\n\n[t]\n'2nd/port' = 8080",
		`{{ define "row" }}{{ . }}{{ "\n" }}{{ $ }}{{ end }}{{ define "x" }}x{{ end }}{{ host | include "row" | indent 1 }}{{ include "x" | upper }}`:                                                        " web-1\n web-1X",
	} {
		if got, _, err := render(sample(t), source); got != want || err != nil {
			t.Errorf("%s\ngives %q, %v\n want %q", source, got, err, want)
		}
	}
}

func TestHelpersRefuse(t *testing.T) {
	for source, want := range map[string]string{
		`{{ add 1 host }}`:                          "add: argument 2 is not a whole number",
		`{{ mul values.version 2 }}`:                "argument 1 is not a whole number",
		`{{ max values.list }}`:                     "argument 1 is not a whole number",
		`{{ add values.big 1 }}`:                    "argument 1 does not fit",
		`{{ add 9223372036854775807 1 }}`:           "the result does not fit",
		`{{ div -9223372036854775808 -1 }}`:         "the result does not fit",
		`{{ div 1 0 }}`:                             "division by zero",
		`{{ mod 1 values.zero }}`:                   "division by zero",
		`{{ b64dec secrets.a }}`:                    "not base64",
		`{{ regexMatch (print "(" secrets.a) "" }}`: "missing closing )",
		`{{ dict "a" }}`:                            "no value",
		`{{ dict secrets.a 1 }}`:                    "a key cannot be a secret",
		`{{ keys values.list }}`:                    "a list is not a map",
		`{{ append host 1 }}`:                       "is not a list",
		`{{ kindIs "list" host }}`:                  "must be one of",
		`{{ toToml values.list }}`:                  "a list is not a map",
		`{{ toToml (dict "a" values.big) }}`:        "too large for TOML",
		`{{ include host }}`:                        "literally",
		`{{ "a" | include }}`:                       "literally",
		`{{ include "none" }}`:                      `"none" is not defined`,
	} {
		if _, _, err := render(sample(t), source); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret:") {
			t.Errorf("%s\ngives %v\n want %s", source, err, want)
		}
	}
}

func TestHelpersStayWithinTheLimits(t *testing.T) {
	const often = `{{ $big := printf "%1000000s" "" }}{{ $x := 1 }}{{ range split "" (printf "%100000s" "") }}`
	for _, source := range []string{
		often + `{{ $x = list $x $x }}{{ end }}`,
		often + `{{ $x = dict "a" $x }}{{ end }}`,
		`{{ $l := list 1 }}` + often + `{{ $l = concat $l $l }}{{ end }}`,
		`{{ $l := list }}` + often + `{{ $l = append $l $big }}{{ end }}`,
		often + `{{ $x = replace "" $big $big }}{{ end }}`,
		often + `{{ $x = b64enc $x }}{{ end }}`,
		often + `{{ $x = contains "x" $big }}{{ end }}`,
		often + `{{ $x = regexMatch " {1000}x" $big }}{{ end }}`,
		`{{ regexMatch (printf "%5000s" "") "" }}`,
		`{{ define "a" }}{{ include "a" }}{{ end }}{{ include "a" }}`,
	} {
		if _, _, err := render(sample(t), source); !errors.Is(err, template.ErrLimit) {
			t.Errorf("%s gives %v", source, err)
		}
	}
}

func TestHelpersKeepUnknownDataUnknown(t *testing.T) {
	for _, call := range []string{
		`add 1 facts.a`, `split "," facts.a`, `regexMatch "x" facts.a`, `list 1 facts.a`, `dict "all" facts`, `hasKey facts "a"`,
		`toToml facts`, `b64dec facts.a`, `include "t" facts`, `include "t" facts.a`,
	} {
		source := `{{ define "t" }}{{ if .a }}x{{ end }}{{ end }}{{ ` + call + ` | toJson }}`
		got, scope, err := render(data{"facts": map[string]any{"a": template.Unknown{Key: "facts.a"}}}, source)
		if got != "{{ facts.a }}" || len(scope.Unknown) == 0 || err != nil {
			t.Errorf("%s gives %q, %v, and names %v", call, got, err, scope.Unknown)
		}
	}
}

func TestHelpersFollowTextFromOutside(t *testing.T) {
	given := map[string]any{"text": "a;b,c", "encoded": "YTti", "map": map[string]any{"a;b": "plain"}}
	template.Marker{Root: template.Values}.Mark(given, given, nil)
	for call, want := range map[string]string{
		`upper values.text`:                                 "A;B,C",
		`trim values.text`:                                  "a;b,c",
		`replace "x" values.text "x"`:                       "a;b,c",
		`replace ";" "" values.text`:                        "",
		`index (split "," values.text) 0`:                   "a;b",
		`index (split "," values.text) 1`:                   "",
		`b64enc values.text`:                                "",
		`b64dec values.encoded`:                             "a;b",
		`keys values.map | join " "`:                        "a;b",
		`keys (dict values.text 1) | join " "`:              "a;b,c",
		`concat (list "x y") (list values.text) | join " "`: "a;b,c",
		`toToml values.map`:                                 "'a;b' = 'plain'",
		`include "t" values.text`:                           "a;b,c",
	} {
		parsed, err := template.Parse(`{{ define "t" }}own; {{ . }}{{ end }}echo {{ ` + call + ` }}`)
		if err != nil {
			t.Fatal(err)
		}
		scope, got := &template.Scope{Data: data{"values": given}, Locate: true}, ""
		text, err := parsed.Render(scope)
		for _, span := range scope.Outside {
			got += text[span.Start:span.End]
		}
		if got != want || err != nil {
			t.Errorf("%s: %q is from outside (%v), want %q", call, got, err, want)
		}
	}
}

func TestIncludedTextMayDecide(t *testing.T) {
	parsed, err := template.Parse(`{{ define "t" }}{{ host }}{{ end }}{{ div 1 (len (include "t")) }}`)
	if err != nil || len(parsed.Refs) != 1 || parsed.Refs[0].OnlyWritten {
		t.Errorf("got %+v, %v", parsed, err)
	}
}
