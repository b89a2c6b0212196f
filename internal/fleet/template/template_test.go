package template_test

import (
	"errors"
	"strings"
	"testing"
	standard "text/template"

	"github.com/google/go-cmp/cmp"

	"kedge/internal/fleet/template"
	"kedge/internal/fleet/yamldoc"
)

type data map[string]any

func (d data) Root(name string) any               { return d[name] }
func (d data) Secret(name string) (string, error) { return "secret:" + name, nil }
func (d data) MayExist(ref template.Ref) bool     { return ref.Root == template.Facts }

func sample(tb testing.TB) data {
	tb.Helper()
	all, err := yamldoc.Mapping([]byte(`
host: web-1
labels: {kedge/role.web: "", tls: "false", rack: "12"}
facts: {}
values:
  list: [a, b, c]
  empty: []
  map: {z: last, a: first}
  my-app: {2nd/port: 8080}
  sites: [{server-name: x}]
  version: 1.10
  big: 12345678901234567891
  zero: 0
  "off": no
  nothing: null
  text: "one\n\ntwo\n"
  tricky: it's "<b>" {{ host }}
`))
	if err != nil {
		tb.Fatal(err)
	}
	return all
}

func render(d data, source string) (string, *template.Scope, error) {
	scope := &template.Scope{Data: d}
	parsed, err := template.Parse(source)
	if err != nil {
		return "", scope, err
	}
	text, err := parsed.Render(scope)
	return text, scope, err
}

func TestRender(t *testing.T) {
	for source, want := range map[string]string{
		``: "",
		`{{ slice values.list 1 | join "," }} {{ slice host 0 3 }} {{ println 1 host }}{{ html "<&>" }}`: "b,c web 1 web-1\n&lt;&amp;&gt;",
		`{{ values.my-app.2nd/port }} {{values.list.1}}`:                                                 "8080 b",
		`[{{ labels.kedge/role.web }}] {{ secrets.db.pass-word }}`:                                       "[] secret:db.pass-word",
		`{{ range $s := values.sites }}{{ .server-name }}{{ $s.server-name }}{{end}}`:                    "xx",
		`{{ (index values.sites 0).server-name }}`:                                                       "x",
		`a.b-c {{ "a.b-c }}" }} {{/* it's a.b */}} {{ 1.5 }} {{ -1.5 }}`:                                 "a.b-c a.b-c }}  1.5 -1.5",
		`{{ values.version }} {{ values.big }} {{ toJson values.version }}`:                              "1.10 12345678901234567891 1.10",
		`{{ values.tricky }}`:            `it's "<b>" {{ host }}`,
		`{{ quote values.tricky }}`:      `"it's \"<b>\" {{ host }}"`,
		`{{ shellQuote values.tricky }}`: `'it'\''s "<b>" {{ host }}'`,
		`{{ if or values.zero values.off labels.tls values.empty }}y{{ else }}n{{ end }}`:    "n",
		`{{ eq labels.rack 12 }} {{ eq values.version "1.1" }} {{ gt labels.rack 9 }}`:       "true false true",
		`{{ lt values.big 12345678901234567892 }} {{ le 2 2.0 }} {{ ge "a" "b" }}`:           "true true false",
		`{{ get values "no" "such" | default 1 }} {{ get values.no.such | default 2 }}`:      "1 2",
		`{{ values.zero | default 1 }} {{ get values.nothing | default 2 }}`:                 "0 2",
		`{{ range get values.none }}x{{ else }}none{{ end }}{{ get values.none | join ""}}`:  "none",
		`{{ join ", " values.list }} {{ values.list | join "" }} {{ join values.list "-" }}`: "a, b, c abc a-b-c",
		`{{ indent 2 values.text }}`: "  one\n\n  two\n",
		`{{ printf "%03d %s %.1f" labels.rack values.version values.version }}`: "012 1.10 1.1",
		`{{ toJson values.map }}`: `{"a":"first","z":"last"}`,
		`{{ toYaml values.my-app }} {{ toYaml values.version }} {{ toYaml values.off }} {{ toYaml labels.rack }}`: `2nd/port: 8080 1.10 "no" "12"`,
	} {
		if got, _, err := render(sample(t), source); got != want || err != nil {
			t.Errorf("%s\ngives %q, %v\n want %q", source, got, err, want)
		}
	}
}

func TestAgreesWithTextTemplate(t *testing.T) {
	d := sample(t)
	roots := standard.FuncMap{"values": func() any { return d["values"] }, "host": func() any { return d["host"] }}
	for _, source := range []string{
		"a \n {{- host -}} \n b",
		`{{ range $k, $v := values.map }}{{ $k }}={{ $v }},{{ end }}`,
		`{{ range $i, $v := values.list }}{{ if $i }},{{ end }}{{ . }}{{ end }}`,
		`{{ range values.list }}{{ if eq . "a" }}{{ continue }}{{ else if eq . "x" "c" }}{{ break }}{{ end }}{{ . }}{{ end }}`,
		`{{ range values.empty }}x{{ else }}empty{{ end }}`,
		`{{ with values.map }}{{ .a }}{{ end }}{{ with values.empty }}x{{ else with $h := host }}{{ $h }}{{ . }}{{ end }}`,
		`{{ $x := 1 }}{{ range values.list }}{{ $x = . }}{{ end }}{{ $x }}{{ if true }}{{ $x := 2 }}{{ $x }}{{ end }}{{ $x }}`,
		`{{ and host "b" }} {{ or "" "b" }} {{ not values.list }} {{ and false values.missing.key }} {{ ne host "a" }}`,
		`{{ len values.list }} {{ len host }} {{ index values.map "z" }} {{ index values.list 2 }}`,
		`{{ define "row" }}<{{ . }}{{ $ }}>{{ end }}{{ range values.list }}{{ template "row" . }}{{ end }}{{ block "b" host }}{{ . }}{{ end }}`,
		`{{ host | printf "%s-%5s|%q" "a" "b" | print "x" }} {{ urlquery "a b&c" }} {{ printf "%d%%" 'a' }}`,
	} {
		var want strings.Builder
		if err := standard.Must(standard.New("").Funcs(roots).Parse(source)).Execute(&want, nil); err != nil {
			t.Fatal(err)
		}
		if got, _, err := render(d, source); got != want.String() || err != nil {
			t.Errorf("%s\ngives %q, %v\n want %q", source, got, err, want.String())
		}
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"a\n  {{ values.map.b }}":           `2:6: values.map.b is not set; did you mean "a"?`,
		"{{ values.nothing }}":              "values.nothing is not set: it is null",
		"{{ slice values.list 2 4 }}":       "2 to 4 is outside its length of 3",
		"{{ slice values.map 1 }}":          "cannot write a map",
		"{{ values.list.3 }}":               "values.list.3 is not set",
		`{{ index values.map "missing" }}`:  "missing is not set",
		"{{ values.missing | default 1 }}":  "values.missing is not set",
		"{{ if values.missing }}{{ end }}":  "values.missing is not set",
		"{{ values.list }}":                 "cannot write a list as text",
		"{{ range host }}{{ end }}":         "not a list or a map",
		"{{ values..a }}":                   "a key is empty",
		"{{ host 1 }}":                      "takes no arguments",
		"{{ indent 2 }}":                    "write indent WIDTH TEXT",
		"{{ tojson host }}":                 `did you mean "toJson"?`,
		"{{ toJson secrets }}":              "name a secret literally",
		`{{ get secrets "a" }}`:             "name a secret literally",
		`{{ printf "%d" host }}`:            "%d is given something other",
		`{{ printf "%s %s" host }}`:         "does not fit",
		`{{ printf "%99999999999s" host }}`: "output limit",
		"{{ $.values }}":                    "$ is not set here",
		"{{ host":                           "1:1: unclosed action",
		`{{ $x := host }}{{ range values.list }}{{ range values.list }}{{ range values.list }}{{ $x = print $x $x }}{{ end }}{{ end }}{{ end }}`: "output limit",
	} {
		if _, _, err := render(sample(t), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v\n want %s", source, err, want)
		}
	}
}

func TestUnknownDataLeavesOutWhatDependsOnIt(t *testing.T) {
	got, scope, err := render(sample(t), `{{ facts.a | quote }}{{ if gt facts.b 1 }}x{{ else }}y{{ end }}{{ range facts.c }}z{{ end }} {{ host }}`)
	if want := "{{ facts.a }} web-1"; got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if diff := cmp.Diff([]string{"facts.a", "facts.b", "facts.c"}, scope.Unknown); diff != "" {
		t.Error(diff)
	}
}

func TestAMapWithAnUnknownEntryIsUnknown(t *testing.T) {
	for _, source := range []string{"{{ toJson facts }}", "{{ toYaml facts }}", "{{ range facts }}{{ . }}{{ end }}", `{{ get facts "a" | default 1 }}`} {
		got, scope, err := render(data{"facts": map[string]any{"a": template.Unknown{Key: "facts.a"}}}, source)
		if got != "{{ facts.a }}" || len(scope.Unknown) != 1 || err != nil {
			t.Errorf("%s gives %q, %v, and names %v", source, got, err, scope.Unknown)
		}
	}
}

// recorder fails a run that reads a root or a secret which the template did not list.
type recorder struct {
	data
	t      *testing.T
	listed map[string]bool
}

func (r recorder) Root(name string) any {
	if !r.listed[name] {
		r.t.Errorf("%s is read and not listed", name)
	}
	return r.data.Root(name)
}

func (r recorder) Secret(name string) (string, error) {
	r.Root("secrets." + name)
	return name, nil
}

func FuzzTemplate(f *testing.F) {
	f.Add(`{{ range $k, $v := values.map }}{{ $k | printf "%5s" }}{{ $v.a-b }}{{ end }}`)
	f.Add(`{{ define "a" }}{{ secrets.x/y }}{{ end }}{{ template "a" (get labels "rack").b }}`)
	f.Add(`{{- with facts.a.0 }}{{ . }}{{ else }}{{ indent 2 (toYaml values) }}{{ end -}} {{/* '"*/}}`)
	d := sample(f)
	f.Fuzz(func(t *testing.T, source string) {
		parsed, err := template.Parse(source)
		if err == nil {
			listed := map[string]bool{}
			for _, ref := range parsed.Refs {
				listed[ref.Root], listed[ref.String()] = true, true
			}
			_, err = parsed.Render(&template.Scope{Data: recorder{d, t, listed}})
		}
		if _, placed := errors.AsType[*template.Error](err); err != nil && !placed {
			t.Errorf("the error %v has no place", err)
		}
	})
}
