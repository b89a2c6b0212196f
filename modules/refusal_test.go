package modules_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/fleet"
)

// A refusal is a use that must not validate, and a part of the error.
type refusal struct{ kind, name, params, want string }

func wantRefusals(t *testing.T, all []refusal) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "modules"), os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	for _, c := range all {
		documents := "{datum: v1alpha1, type: Fleet, name: a}\n---\n{type: Layer, name: a}\n---\n" +
			"{type: " + c.kind + ", name: " + c.name + ", desired: {" + c.params + "}}\n"
		if err := os.WriteFile(filepath.Join(dir, "datum.yaml"), []byte(documents), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := fleet.Validate(os.DirFS(dir), fleet.Target{}).Err(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s[%s] with {%s}: got %v, want %q", c.kind, c.name, c.params, err, c.want)
		}
	}
}
