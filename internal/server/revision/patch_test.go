package revision_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"kedge/internal/server/revision"
)

func document(t *testing.T, text string) (d revision.Document) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestTheKeysOfAnEditAreItsLeaves(t *testing.T) {
	for _, c := range [][3]string{
		{`{}`, `{"config_values":{"app":{"port":1,"workers":2}}}`, "[app.port app.workers]"},
		{`{"config_values":{"a":[1],"b":null}}`, `{"config_values":{"a":[1,2]}}`, "[a b]"},
		{`{"config_values":{"a":{"b":1}}}`, `{"config_values":{"a":5}}`, "[a]"},
		{`{"config_values":{"a":{}}}`, `{"config_values":{"a":{"b":1},"c":{}}}`, "[a.b c]"},
		{`{"labels":{"tier":"a"},"region":"eu"}`, `{"labels":{"tier":"b"},"region":"eu"}`, "[labels.tier]"},
		{`{"value":1.0}`, `{"value":1.00}`, "[value]"},
	} {
		if got := fmt.Sprint(revision.Diff(document(t, c[0]), document(t, c[1]))); got != c[2] {
			t.Errorf("from %s to %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func randomObject(random *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	for _, key := range []string{"a", "b", "c"} {
		switch pick := random.IntN(6); {
		case pick < 2 && depth > 0:
			object[key] = randomObject(random, depth-1)
		case pick < 4:
			object[key] = []any{json.Number("1"), json.Number("2"), nil, []any{"x"}}[random.IntN(4)]
		}
	}
	return object
}

// Any inexactness would change the hash of a machine's values, and so send it work before its wave.
func TestAStoredPatchGivesBackEitherSideExactly(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		before, after := revision.Document(randomObject(random, 3)), revision.Document(randomObject(random, 3))
		pristine := fmt.Sprint(before, after)
		text, err := json.Marshal(revision.NewPatch(revision.Scope{}, revision.Diff(before, after), before, after))
		var patch revision.Patch
		if err != nil || json.Unmarshal(text, &patch) != nil {
			t.Fatalf("cannot store %s: %v", text, err)
		}
		back := revision.View{{Patch: &patch, Reverse: true}}.Of(patch.Scope, after)
		forward := revision.View{{Patch: &patch}}.Of(patch.Scope, before)
		if !reflect.DeepEqual(back, before) || !reflect.DeepEqual(forward, after) || fmt.Sprint(before, after) != pristine {
			t.Fatalf("between %s\nit gave %v and %v", pristine, back, forward)
		}
	}
}

func TestEditsOfOtherKeysAreIndependent(t *testing.T) {
	none, first, both := document(t, `{}`), document(t, `{"app":{"port":1}}`), document(t, `{"app":{"port":1,"workers":2}}`)
	port := revision.NewPatch(revision.Scope{}, revision.Diff(none, first), none, first)
	workers := revision.NewPatch(revision.Scope{}, revision.Diff(first, both), first, both)
	if port.Keys.Overlaps(workers.Keys) || !port.Keys.Overlaps(revision.Keys{{"app"}}) {
		t.Errorf("%v overlaps %v, or not the map that holds it", port.Keys, workers.Keys)
	}
	lacksPort, lacksWorkers := revision.Overlay{Patch: &port, Reverse: true}, revision.Overlay{Patch: &workers, Reverse: true}
	for want, view := range map[string]revision.View{
		"map[app:map[workers:2]]": {lacksPort}, "map[app:map[port:1]]": {lacksWorkers}, "map[]": {lacksWorkers, lacksPort},
	} {
		if got := fmt.Sprint(view.Of(revision.Scope{}, both)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
