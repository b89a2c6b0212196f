package modules_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/module"
)

func TestEveryExampleValidatesWithOnlyItsOwnFolder(t *testing.T) {
	for _, source := range module.Standard() {
		fetched, err := source.Fetch(t.Context())
		if err != nil {
			t.Error(err)
			continue
		}
		store := module.Store{Root: t.TempDir()}
		if _, err := store.Add(fetched); err != nil {
			t.Fatal(err)
		}
		for _, m := range fetched.Modules {
			if m.Description == "" || len(m.Distributions) == 0 || !strings.Contains(m.Example, "type: "+m.Name+"\n") {
				t.Errorf("%s needs a description, its distributions and an example of its use", m.Name)
			}
			documents := "datum: v1alpha1\ntype: Fleet\nname: test\n---\ntype: Layer\nname: all\n---\n" + m.Example
			if err := os.WriteFile(filepath.Join(store.Root, "datum.yaml"), []byte(documents), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := resolveExample(store.Root); err != nil {
				t.Errorf("the example of %s: %v", m.Name, err)
			}
		}
	}
}

func resolveExample(dir string) error {
	repository, err := fleet.Load(os.DirFS(dir))
	if err != nil {
		return err
	}
	facts := map[string]any{"os_id": "debian", "os_version": "13", "arch": "amd64", "cpus": 2, "memory_mb": 2048, "ipv4": "192.0.2.1", "fqdn": "h.example.com"}
	_, err = repository.Resolve(fleet.Target{Host: "h", Facts: facts})
	return err
}

func TestEmbeddingLosesNothing(t *testing.T) {
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Dir(name) == "." {
			return err
		}
		info, err := entry.Info()
		if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o100 != 0 || entry.Name()[0] == '_') {
			t.Errorf("%s is a link, is executable or starts with _, and would not be copied as it is", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
