package tree_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"kedge/internal/boundary/tree"
)

// plain turns a node into what encoding/json decodes.
func plain(node *tree.Node) any {
	switch node.Kind {
	case tree.String:
		return node.Text
	case tree.Bare:
		if node.Text == "true" || node.Text == "false" {
			return node.Text == "true"
		}
		return json.Number(node.Text)
	case tree.List:
		list := []any{}
		for _, child := range node.Children {
			list = append(list, plain(child))
		}
		return list
	case tree.Map:
		members := map[string]any{}
		for _, child := range node.Children {
			members[child.Key] = plain(child)
		}
		return members
	}
	return nil
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -2.5e3, true, null, {}], "b\"\\": "\u00e9\n"}`, "7", `"`, "", "[\n1\n]\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		node, err := tree.JSON("f", text)
		if !utf8.ValidString(text) || strings.Contains(fmt.Sprint(err), "nested") {
			return
		}
		if valid := json.Valid([]byte(text)); valid != (err == nil) {
			t.Fatalf("valid is %v, and the error %v", valid, err)
		} else if !valid {
			return
		}
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, plain(node)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestJSONLines(t *testing.T) {
	root, err := tree.JSON("f", "{\n\"a\": \"\\n\",\n\n\"b\": {\n\"c\": 1}}")
	if err != nil || root.Get("a").At.Line != 2 || root.Get("b", "c").At.Line != 5 {
		t.Errorf("got %+v, %v", root, err)
	}
}
