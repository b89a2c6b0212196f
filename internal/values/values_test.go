package values_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kedge/internal/protocol"
	"kedge/internal/values"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may still choose another
	m.Run()
}

func object(t *testing.T, text string) map[string]any {
	t.Helper()
	var decoded protocol.Values
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func compact(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestMergeAndExplain(t *testing.T) {
	for _, test := range []struct {
		lists          values.ListMerge
		layers         []string
		merged, leaves string
	}{
		{"", nil, `{}`, ``},
		{"", []string{`{"a":{"x":1,"y":1}}`, `{"a":{"y":2.10}}`}, `{"a":{"x":1,"y":2.10}}`, `[a x] [0] []; [a y] [1] [{0 1}]; `},
		{"", []string{`{"a":[1]}`, `{"a":[12345678901234567890]}`}, `{"a":[12345678901234567890]}`, `[a] [1] [{0 [1]}]; `},
		{values.Concat, []string{`{"a":[1]}`, `{}`, `{"a":[1,2]}`}, `{"a":[1,1,2]}`, `[a] [0 2] []; `},
		{values.Concat, []string{`{"a":[1]}`, `{"a":null}`, `{"a":[2]}`}, `{"a":[2]}`, `[a] [2] [{0 [1]} {1 <nil>}]; `},
		{"", []string{`{"a":{"x":1}}`, `{"a":null}`}, `{"a":null}`, `[a] [1] [{0 map[x:1]}]; `},
		{"", []string{`{"a":{"x":1}}`, `{"a":{}}`}, `{"a":{"x":1}}`, `[a x] [0] []; `},
		{values.Concat, []string{`{"a":{"x":[1],"y":1}}`, `{"a":0}`, `{"a":{"x":[2]}}`}, `{"a":{"x":[2]}}`, `[a x] [2] [{0 [1]}]; `},
	} {
		var layers []values.Layer
		for i, text := range test.layers {
			layers = append(layers, values.Layer{Name: fmt.Sprint(i), Values: object(t, text)})
		}
		var leaves strings.Builder
		for _, leaf := range values.Explain(test.lists, layers...) {
			fmt.Fprintf(&leaves, "%v %v %v; ", leaf.Path, leaf.Layers, leaf.Overrode)
		}
		if merged := compact(values.Merge(test.lists, layers...)); merged != test.merged || leaves.String() != test.leaves {
			t.Errorf("%v gave %s and %s", test.layers, merged, &leaves)
		}
	}
}

func anyObject(depth int) *rapid.Generator[map[string]any] {
	value := rapid.SampledFrom([]any{nil, "text", json.Number("1")})
	if depth > 0 {
		value = rapid.OneOf(value, anyObject(depth-1).AsAny(), rapid.SliceOfN(anyObject(depth-1).AsAny(), 0, 2).AsAny())
	}
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b"}), value, 0, 2)
}

func scribble(value any) {
	switch typed := value.(type) {
	case map[string]any:
		for _, member := range typed {
			scribble(member)
		}
		typed["scribbled"] = true
	case []any:
		for i, item := range typed {
			scribble(item)
			typed[i] = "scribbled"
		}
	}
}

func TestResultsShareNothingWithLayers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var layers []values.Layer
		for _, drawn := range rapid.SliceOfN(anyObject(3), 1, 4).Draw(t, "layers") {
			layers = append(layers, values.Layer{Values: drawn})
		}
		lists, before := rapid.SampledFrom([]values.ListMerge{values.Replace, values.Concat}).Draw(t, "lists"), compact(layers)
		scribble(values.Merge(lists, layers...))
		expanded, _ := values.Expand(layers[0].Values, nil)
		scribble(expanded)
		for _, leaf := range values.Explain(lists, layers...) {
			scribble(leaf.Value)
			for _, origin := range leaf.Overrode {
				scribble(origin.Value)
			}
			if len(leaf.Layers) == 0 {
				t.Fatalf("no layer set %v", leaf.Path)
			}
		}
		if compact(layers) != before {
			t.Fatal("a layer changed")
		}
	})
}

func TestExpand(t *testing.T) {
	known := map[string]string{"secrets.db-pass": "{{ vars.port }}", "vars.port": "5432", "vars.huge": strings.Repeat("x", 1<<20)}
	lookup := func(reference values.Reference) (string, bool) {
		text, ok := known[reference.String()]
		return text, ok
	}
	for given, want := range map[string]string{
		`{"a":["u:{{ secrets.db-pass }}@h:{{vars.port}}"]}`:                   `{"a":["u:{{ vars.port }}@h:5432"]}`,
		`{"{{ vars.port }}":"{{ pillar.x }} {{ vars.port }}","n":1.0}`:        `{"n":1.0,"{{ vars.port }}":"{{ pillar.x }} 5432"}`,
		`{"a":"{{ vars.b }}{{ secrets.port }}","b":"{{ vars.b }}"}`:           `undefined secrets.port, vars.b`,
		`{"a":"{{ secrets.db-pass | upper }}"}`:                               `"{{ secrets.db-pass | upper }}" is malformed`,
		`{"a":"{{ secrets.db-pass }"}`:                                        `is malformed`,
		`{"a":"` + strings.Repeat("{{ vars.huge }}", 10_000) + `","b":false}`: `limit of 4 MiB`,
	} {
		expanded, err := values.Expand(object(t, given), lookup)
		if got := fmt.Sprint(compact(expanded), err); !strings.Contains(got, want) {
			t.Errorf("%.80s gave %s", given, got)
		}
	}
	_, err := values.Expand(object(t, `{"a":"{{ secrets.b }}"}`), lookup)
	if _, ok := errors.AsType[*values.UndefinedError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func TestReferences(t *testing.T) {
	got, err := values.References(object(t, `{"a":["{{ vars.b }}",{"c":"{{ secrets.z }}{{ secrets.a/b }}{{ vars.b }}"}]}`))
	want := []values.Reference{{Kind: values.Secret, Name: "a/b"}, {Kind: values.Secret, Name: "z"}, {Kind: values.Variable, Name: "b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for name, valid := range map[string]bool{"DB_PASS": true, "tls/web.key": true, "": false, "a b": false, "-a": false, "a\n": false} {
		if err := values.CheckName(name); (err == nil) != valid {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestCheck(t *testing.T) {
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + "1" + strings.Repeat("]", depth-1) + "}"
	}
	for given, want := range map[string]string{
		nested(values.MaxDepth):                                    "<nil>",
		nested(values.MaxDepth + 1):                                "limit of 32 levels",
		`{"a":"` + strings.Repeat("x", values.MaxBytes-100) + `"}`: "<nil>",
		`{"a":[` + strings.Repeat("1,", values.MaxBytes/2) + `1]}`: "limit of 1 MiB",
		`{"a":"{{ vars. }}"}`:                                      "malformed",
	} {
		if err := values.Check(object(t, given)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80s gave %v", given, err)
		}
	}
}
