package examples_test

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"kedge/internal/fleet"
	"kedge/modules"
)

// read gives the files of a tree by their names, without those that skip names.
func read(t *testing.T, tree fs.FS, root string, skip ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains(skip, name) && entry.IsDir():
			return fs.SkipDir
		case slices.Contains(skip, name) || entry.IsDir():
			return nil
		}
		content, err := fs.ReadFile(tree, name)
		files[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestTheShopsModulesAreThoseOfTheLibrary(t *testing.T) {
	copies, err := os.ReadDir("shop/modules")
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range copies {
		name := dir.Name()
		if !maps.Equal(read(t, os.DirFS("shop/modules"), name, name+"/kedge-module.lock"), read(t, modules.Library, name)) {
			t.Errorf("shop/modules/%s differs from the library: run go generate ./examples", name)
		}
	}
}

func TestTheShopIsShortAndRunsNoCommandOfItsOwn(t *testing.T) {
	shop := os.DirFS("shop")
	if report := fleet.Validate(shop, fleet.Target{Values: map[string]any{}}); report.Err() != nil || len(report.Warnings) > 0 {
		t.Errorf("errors: %v\nwarnings: %v", report.Errors, report.Warnings)
	}
	all := strings.Join(slices.Collect(maps.Values(read(t, shop, ".", "modules", "README.md"))), "")
	if lines := strings.Count(all, "\n"); lines >= 200 {
		t.Errorf("it has %d lines outside modules, and its README promises under 200", lines)
	}
	for _, kind := range []string{"Exec", "Script"} {
		if strings.Contains(all, "type: "+kind) {
			t.Errorf("it has a resource of the type %s", kind)
		}
	}
}
