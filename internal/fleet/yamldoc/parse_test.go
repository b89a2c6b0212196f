package yamldoc_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/yamldoc"
)

func TestValuesKeepTheirSpelling(t *testing.T) {
	got, err := yamldoc.Mapping([]byte(`{a: 1.10, b: 0644, c: no, d: True, e: 2222:22, f: 123456789012345678901234567890, g: ~, h: "1", i: 2027-01-02, j: [1e3], 1: .inf}`))
	want := map[string]any{
		"a": json.Number("1.10"), "b": "0644", "c": "no", "d": true, "e": "2222:22", "f": json.Number("123456789012345678901234567890"),
		"g": nil, "h": "1", "i": "2027-01-02", "j": []any{json.Number("1e3")}, "1": ".inf",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, -want +got:\n%s", err, diff)
	}
}

func TestMappingReadsJSON(t *testing.T) {
	got, err := yamldoc.Mapping([]byte(`{"a":"\ud83d\ude00\/","b":1.10}`))
	if diff := cmp.Diff(map[string]any{"a": "\U0001f600/", "b": json.Number("1.10")}, got); err != nil || diff != "" {
		t.Errorf("error %v, -want +got:\n%s", err, diff)
	}
}

func TestMappingWantsOneMap(t *testing.T) {
	for text, want := range map[string]string{
		"[a]": "1:1: the file must hold a map", "a: 1\n---\nb: 1": "3:1: a second document", "a: 1\na: 2": "2:1: duplicate key",
		"a:\n\u00a0\u00a0b: 1": "2:1: a no-break space", "```yaml\na: 1": "1:1: invalid YAML: this line is a Markdown fence",
		"a:\u00a01\nb: 2": "2:2: invalid YAML: mapping values are not allowed in this context; line 1 has a no-break space",
	} {
		if _, err := yamldoc.Mapping([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

// A long file is parsed in pieces, which must not show.
func TestLongFile(t *testing.T) {
	const count = 5000
	for name, c := range map[string]struct{ first, each, last, fault string }{
		"plain":          {each: "a: %d\n"},
		"distant anchor": {first: "a: &x 0\n---\n", each: "a: %d\n", last: "a: *x\n"},
		"syntax error":   {each: "a: %d\n", last: "a: ]\n", fault: "10001:4: invalid YAML"},
		"duplicate key":  {each: "a: %d\n", last: "{a: 1, a: 2}\n", fault: `10001:8: duplicate key "a", first on line 10001`},
	} {
		t.Run(name, func(t *testing.T) {
			var text strings.Builder
			for i := range count {
				fmt.Fprintf(&text, c.each+"---\n", i)
			}
			documents, faults := yamldoc.Parse([]byte(c.first + text.String() + c.last))
			if got := fmt.Sprint(faults); !strings.HasPrefix(got, "["+c.fault) || c.fault == "" && faults != nil {
				t.Fatalf("got the faults %s, want %q", got, c.fault)
			}
			if c.first != "" {
				documents = documents[1:]
			}
			for i, document := range documents[:count] {
				if value := yamldoc.Get(document, "a"); value.Value != fmt.Sprint(i) || value.Line != 2*i+1+strings.Count(c.first, "\n") {
					t.Fatalf("document %d has %s on line %d", i, value.Value, value.Line)
				}
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &a {b: [1, 2]}\nc:\n  <<: [*a]\n---\n- *a\n")
	f.Add("a: &a [*a]\n--- *a")
	f.Add("? {a: b}\n: !!str c")
	f.Fuzz(func(t *testing.T, text string) {
		var check func(node *yaml.Node)
		check = func(node *yaml.Node) {
			seen := map[string]bool{}
			for key := range yamldoc.Pairs(node) {
				if key.Kind != yaml.ScalarNode || seen[key.Value] {
					t.Fatalf("the key %q is repeated or not a scalar", key.Value)
				}
				seen[key.Value] = true
			}
			if node.Kind == yaml.AliasNode {
				t.Fatal("an alias is left")
			}
			for _, child := range node.Content {
				check(child)
			}
		}
		documents, _ := yamldoc.Parse([]byte(text))
		for _, document := range documents {
			check(document)
			if _, err := json.Marshal(yamldoc.Value(document)); err != nil {
				t.Fatal(err)
			}
		}
	})
}
