package fleet_test

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

var header = regexp.MustCompile(`(?m)^@(\w+) (.*)$`)

// tree reads a txtar archive, in which the line "@Type name" stands for the four lines that start a
// document, and a file that holds "-> target" is a symbolic link. Unless the archive has a datum.yaml,
// it gets one with a Fleet and the layer "all", which also takes the text before the first file.
func tree(text string) fstest.MapFS {
	archive := txtar.Parse([]byte(text))
	top := txtar.File{Name: "datum.yaml", Data: []byte("@Fleet test\n@Layer all\n" + strings.TrimPrefix(string(archive.Comment), "\n"))}
	files := fstest.MapFS{}
	for _, file := range append([]txtar.File{top}, archive.Files...) {
		files[file.Name] = &fstest.MapFile{Data: header.ReplaceAll(file.Data, []byte("---\ndatum: v1alpha1\ntype: $1\nname: $2"))}
		if target, isLink := strings.CutPrefix(string(file.Data), "-> "); isLink {
			files[file.Name] = &fstest.MapFile{Data: []byte(strings.TrimSpace(target)), Mode: fs.ModeSymlink}
		}
	}
	return files
}

func load(t *testing.T, files fs.FS) *fleet.Repository {
	t.Helper()
	repository, err := fleet.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return repository
}

func resolve(t *testing.T, files fs.FS, target fleet.Target) *manifest.Manifest {
	t.Helper()
	if target.Host == "" {
		target.Host = "h"
	}
	resolved, err := load(t, files).Resolve(target)
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func find(t *testing.T, m *manifest.Manifest, ref string) *manifest.Resource {
	t.Helper()
	for _, resource := range m.Resources {
		if resource.Ref.String() == ref {
			return resource
		}
	}
	t.Fatalf("no %s among %s", ref, names(m))
	return nil
}

func names(m *manifest.Manifest) string {
	var refs []string
	for _, resource := range m.Resources {
		refs = append(refs, resource.Ref.String())
	}
	return strings.Join(refs, " ")
}

func contentOf(t *testing.T, m *manifest.Manifest, ref string) string {
	t.Helper()
	data, err := find(t, m, ref).Desired.(*manifest.File).Content.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func content(text string) *manifest.Content { return manifest.ContentOf([]byte(text)) }

func same(t *testing.T, got, want any) {
	t.Helper()
	bySum := cmp.Transformer("sum", func(c *manifest.Content) string {
		if c == nil {
			return "none"
		}
		return fmt.Sprintf("%d %x", c.Size, c.Sum)
	})
	if diff := cmp.Diff(want, got, bySum); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func secretsOf(secrets map[string]string) func(string) (string, error) {
	return func(name string) (string, error) {
		if secret, found := secrets[name]; found {
			return secret, nil
		}
		return "", fs.ErrNotExist
	}
}
