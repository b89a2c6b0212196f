package fleet_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

var update = flag.Bool("update", false, "rewrite the problems that testdata/problems expects")

// TestProblems validates each repository in testdata/problems, whose last file lists all that is reported.
func TestProblems(t *testing.T) {
	const marker = "-- want --\n"
	cases, _ := filepath.Glob("testdata/problems/*.txtar")
	if len(cases) == 0 {
		t.Fatal("no cases")
	}
	for _, name := range cases {
		t.Run(filepath.Base(name), func(t *testing.T) {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			repository, want, _ := strings.Cut(string(data), marker)
			report := fleet.Validate(tree(repository), fleet.Target{Values: map[string]any{}})
			var got strings.Builder
			for _, problem := range report.Errors {
				fmt.Fprintln(&got, problem)
			}
			for _, problem := range report.Warnings {
				fmt.Fprintln(&got, "warning:", problem)
			}
			if *update {
				same(t, os.WriteFile(name, []byte(repository+marker+got.String()), 0o644), nil)
				return
			}
			same(t, got.String(), want)
		})
	}
}

func TestWhichFilesAreDocuments(t *testing.T) {
	files := tree(`
-- datum.yaml --
not: the fleet
-- fleet/root.yml --
@Fleet f
exclude: [ci, "**/*.draft.yaml", ./notes/]
@Layer all
@File config
desired: {path: /config, source: files/config.yaml}
@File chosen
desired: {path: /chosen, template: "per-host/{{ host }}.yaml"}
@File linked
desired: {path: /linked, source: link/config.yaml}
@Directory copy
desired: {path: /copy, source: copy}
-- fleet/files/config.yaml --
datum: [not, a, document
-- fleet/link --
-> files
-- fleet/per-host/h.yaml --
a: {{ host }}
-- fleet/copy/datum.yaml --
@Fleet another
@File inner
desired: {path: /inner, source: ../deep/er/PACKAGE.YML}
-- fleet/deep/er/PACKAGE.YML --
@Package deep
-- fleet/.hidden/a.yaml --
@Package hidden
-- fleet/._root.yml --
resource fork
-- fleet/ci/jobs/a.yaml --
@Package excluded
-- fleet/notes/a.yaml --
@Package excluded
-- fleet/deep/a.draft.yaml --
@Package excluded
-- outside/a.yaml --
@Package outside
`)
	delete(files, "datum.yaml")
	files["compose.yaml"] = &fstest.MapFile{Data: []byte("services: {}")}
	m := resolve(t, files, fleet.Target{})
	same(t, names(m), "Package[deep] Directory[copy] File[chosen] File[config] File[linked]")
	same(t, contentOf(t, m, "File[chosen]"), "a: h\n")
	same(t, contentOf(t, m, "File[linked]"), "datum: [not, a, document\n")
}

func TestDetect(t *testing.T) {
	for text, want := range map[string]bool{
		"-- a/b/any.yml --\n@fleet f":          true,
		"-- a/datum.yaml --\n: [":              true,
		"-- a/hosts.yaml --\n@Host h":          false,
		"-- .hidden/datum.yaml --\n@Fleet f":   false,
		"-- site.yml --\n- hosts: {{ datum }}": false,
	} {
		files := tree(text)
		delete(files, "datum.yaml")
		got, err := fleet.Detect(files)
		_, loadErr := fleet.Load(files)
		if got != want || err != nil || errors.Is(loadErr, fleet.ErrNoFleet) == want {
			t.Errorf("%q: Detect gives %t, %v, and Load %v", text, got, err, loadErr)
		}
	}
}

func TestLimits(t *testing.T) {
	bomb := "values:\n  a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + repeated(20, func(i int) string {
		return fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	})
	file := func(content string) string {
		return fmt.Sprintf("values: {l: [%s]}\n@File f\ndesired: {path: /f, content: '{{ host }}%s'}\n", strings.Repeat("1, ", 1000), content) +
			repeated(300, func(i int) string { return fmt.Sprintf("@Host h%d\n", i) })
	}
	for want, text := range map[string]string{
		"size limit of 16 MiB":      "-- big.yaml --\n" + strings.Repeat("# filler\n", 2<<20),
		"alias expansion limit":     bomb,
		"nesting limit of 64":       "values: {a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}",
		"output limit of 32 MiB":    file("{{ range values.l }}{{ range values.l }}" + strings.Repeat("x", 100) + "{{ end }}{{ end }}"),
		"limit of 5000000 steps":    file("{{ range values.l }}{{ range values.l }}{{ range values.l }}{{ end }}{{ end }}{{ end }}"),
		"nesting limit of 64 calls": file(`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`),
		"limit of 100000 resources": "values: {l: [" + strings.Repeat("1,", 100_001) + "]}\n@Package 'p{{ item.key }}'\nforEach: values.l",
	} {
		t.Run(want, func(t *testing.T) { failsWith(t, fleet.Validate(tree(text), fleet.Target{}).Err(), want) })
	}
}

func TestLargeSourceStaysOutOfMemory(t *testing.T) {
	const size = 64 << 20
	dir := t.TempDir()
	same(t, os.CopyFS(dir, tree("@File f\ndesired: {path: /f, source: big}\n-- big --")), nil)
	same(t, os.Truncate(filepath.Join(dir, "big"), size), nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	m := resolve(t, os.DirFS(dir), fleet.Target{})
	runtime.ReadMemStats(&after)
	same(t, m.Resources[0].Desired.(*manifest.File).Content.Size, int64(size))
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("resolving allocated %d bytes", allocated)
	}
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	files := tree("@File f\ndesired: {path: /f, source: pipe}")
	files["pipe"], files["pipe.yaml"] = &fstest.MapFile{Mode: fs.ModeNamedPipe}, &fstest.MapFile{Mode: fs.ModeNamedPipe}
	err := fleet.Validate(files, fleet.Target{}).Err()
	failsWith(t, err, "source pipe is not a regular file")
	failsWith(t, err, "pipe.yaml is not a regular file")
}

// FuzzRepository holds that no document crashes a step, and that what validates also resolves.
func FuzzRepository(f *testing.F) {
	f.Add(clean)
	f.Add(withSecrets)
	cases, _ := filepath.Glob("testdata/problems/*.txtar")
	for _, name := range cases {
		data, _ := os.ReadFile(name)
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		files := tree(text)
		target := fleet.Target{Host: "h", Enrolled: true}
		if fleet.Validate(files, target).Err() != nil {
			return
		}
		repository := load(t, files)
		inspection, err := repository.Inspect(target)
		if err != nil {
			t.Fatal(err)
		}
		for _, resource := range inspection.Manifest.Resources {
			if _, err := inspection.Explain(resource.Ref); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := fleet.Compare(nil, repository, target, true); err != nil {
			t.Fatal(err)
		}
	})
}
