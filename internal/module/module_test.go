package module_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/git/gittest"
	"kedge/internal/module"
)

const greeter = "type: Module\nname: Greeter\n---\ntype: File\nname: greeting\ndesired: {path: /greeting, source: text}\n"

func fetch(t *testing.T, text string) (*module.Fetched, error) {
	t.Helper()
	source, err := module.ParseSource(text)
	if err != nil {
		return nil, err
	}
	return source.Fetch(t.Context())
}

func add(t *testing.T, store module.Store, sources ...string) error {
	t.Helper()
	all := make([]*module.Fetched, len(sources))
	for i, source := range sources {
		var err error
		if all[i], err = fetch(t, source); err != nil {
			return err
		}
	}
	_, err := store.Add(all...)
	return err
}

func plan(t *testing.T, store module.Store) (*module.Update, error) {
	t.Helper()
	return store.PlanUpdate(t.Context(), "greeter", func(*module.Source) error { return nil })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

// added is a fleet root, itself a git repository, with the module greeter from the main branch of another.
func added(t *testing.T) (origin, root *gittest.Repo, store module.Store) {
	origin, root = gittest.New(t), gittest.New(t)
	origin.Commit(map[string]string{
		"lib/greeter/module.yaml": greeter, "lib/greeter/text": "one\ntwo\n", "lib/greeter/bin/run": "#!/bin/sh\n", "lib/greeter/bin/link": "-> ../text",
		"lib/greeter-other/file": "", "elsewhere": "-> /etc/passwd",
	})
	store = module.Store{Root: root.Dir}
	must(t, add(t, store, "file://"+origin.Dir+"//lib/greeter@main"))
	root.Commit(nil)
	return origin, root, store
}

// wantCopy has git judge that the folder is the origin's, modes and links included.
func wantCopy(t *testing.T, origin, root *gittest.Repo) {
	t.Helper()
	root.Commit(nil)
	root.Git("rm", "--quiet", "--cached", "modules/greeter/"+module.RecordFile)
	if got, want := root.Git("write-tree", "--prefix=modules/greeter/"), origin.Git("rev-parse", "HEAD:lib/greeter"); got != want {
		t.Errorf("the copy is\n%s\nand its origin\n%s", root.Git("ls-tree", "-r", got), origin.Git("ls-tree", "-r", want))
	}
	if entries, _ := os.ReadDir(filepath.Join(root.Dir, "modules")); len(entries) != 1 {
		t.Errorf("modules holds %v", entries)
	}
}

func TestAddAndUpdateMakeAnExactCopy(t *testing.T) {
	origin, root, store := added(t)
	wantCopy(t, origin, root)
	origin.Git("rm", "--quiet", "lib/greeter/bin/link")
	commit := origin.Commit(map[string]string{"lib/greeter/text": "one\nthree\n", "lib/greeter/blob": "\x00\x01"})

	update, err := plan(t, store)
	must(t, err)
	for _, want := range []string{"-two\n+three\n", "deleted link modules/greeter/bin/link", "Binary files /dev/null and b/modules/greeter/blob differ"} {
		if !strings.Contains(update.Diff, want) {
			t.Errorf("the diff lacks %q:\n%s", want, update.Diff)
		}
	}
	must(t, store.Apply(update))
	wantCopy(t, origin, root)
	list, err := store.List()
	if err != nil || list[0].Revision != commit || list[0].Edits != nil {
		t.Errorf("got %+v, %v", list, err)
	}
	if again, err := plan(t, store); err != nil || again.Changed || again.Diff != "" {
		t.Errorf("got %+v, %v", again, err)
	}
}

func TestUpdateRefusesLocalEdits(t *testing.T) {
	origin, root, store := added(t)
	origin.Commit(map[string]string{"lib/greeter/text": "new\n"})
	planned, err := plan(t, store)
	must(t, err)
	in := func(name string) string { return filepath.Join(root.Dir, "modules/greeter", name) }
	for want, edit := range map[string]func() error{
		"text has changed":         func() error { return os.WriteFile(in("text"), []byte("one\ntwo"), 0o644) },
		"notes is new":             func() error { return os.WriteFile(in("notes"), nil, 0o644) },
		"bin/link is gone":         func() error { return os.Remove(in("bin/link")) },
		"bin/run has another mode": func() error { return os.Chmod(in("bin/run"), 0o644) },
		"the fleet's own":          func() error { return os.Remove(in(module.RecordFile)) },
		"is damaged":               func() error { return os.WriteFile(in(module.RecordFile), []byte(`{"origin": "std/sshd"}`), 0o644) },
	} {
		must(t, edit())
		edited := root.Git("status", "--porcelain")
		_, err := plan(t, store)
		failsWith(t, err, want)
		failsWith(t, store.Apply(planned), want)
		if now := root.Git("status", "--porcelain", "--ignored"); now != edited {
			t.Errorf("%s: the fleet went from\n%s\nto\n%s", want, edited, now)
		}
		root.Git("reset", "--quiet", "--hard")
		root.Git("clean", "--quiet", "--force")
	}
}

func TestConvertedLineEndsAreNoEdit(t *testing.T) {
	origin, root, store := added(t)
	must(t, os.RemoveAll(filepath.Join(root.Dir, "modules")))
	root.Git("-c", "core.autocrlf=true", "checkout", ".")
	list, err := store.List()
	if got := fmt.Sprint(list[0].Edits, list[0].Converted, list[0].Problem, err); got != "[] [bin/run module.yaml text]<nil>" {
		t.Fatal(got)
	}
	origin.Commit(map[string]string{"lib/greeter/text": "one\nthree\n"})
	update, err := plan(t, store)
	must(t, err)
	if strings.Contains(update.Diff, "\r") || strings.Contains(update.Diff, "module.yaml") {
		t.Errorf("the diff shows the conversion:\n%s", update.Diff)
	}
	must(t, store.Apply(update))
	wantCopy(t, origin, root)
}

// A kill leaves what can be seen at some moment, so no moment may show a folder that is missing or mixed.
func TestTheFolderIsWholeAtEveryMomentOfAnUpdate(t *testing.T) {
	origin, root, store := added(t)
	origin.Commit(map[string]string{"lib/greeter/text": "new\n"})
	update, err := plan(t, store)
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- store.Apply(update) }()
	for isNew := false; !isNew; {
		finished := len(done) > 0
		record, unread := os.ReadFile(filepath.Join(root.Dir, "modules/greeter", module.RecordFile))
		text, err := os.ReadFile(filepath.Join(root.Dir, "modules/greeter/text"))
		// A lookup that has entered the old folder just before the exchange may find that emptied.
		if isNew = string(text) == "new\n"; cmp.Or(unread, err) != nil {
			text, err = os.ReadFile(filepath.Join(root.Dir, "modules/greeter/text"))
			isNew = string(text) == "new\n"
		}
		if !isNew && (finished || cmp.Or(unread, err) != nil || string(text) != "one\ntwo\n" || strings.Contains(string(record), update.Revision)) {
			t.Fatalf("the text is %q, %v, %v, and the record\n%s", text, unread, err, record)
		}
	}
	must(t, <-done)
}

func TestAddRefusesAndWritesNothing(t *testing.T) {
	origin, root, store := added(t)
	const empty = "type: Module\nname: Other\n"
	files := map[string]string{
		"good/module.yaml": empty, "second/good/module.yaml": "type: Module\nname: Second\n", "twin/module.yaml": "type: Module\nname: greeter\n",
		"out/module.yaml": empty, "out/link": "-> ../good/module.yaml", "absolute/module.yaml": empty, "absolute/link": "-> /etc/passwd",
		"plain/README": "", "deep/below/module.yaml": empty, "deep/layer.yaml": "type: Layer\nname: all\n",
		"layered/module.yaml": empty, "layered/sub/layer.yaml": "type: Layer\nname: all\n", "broken/module.yaml": empty + "parms: {}\n",
		"large/module.yaml": empty, "large/data": strings.Repeat("x", module.MaxBytes), "many/module.yaml": empty, ".hidden/module.yaml": empty,
	}
	for i := range module.MaxFiles {
		files[fmt.Sprint("many/", i)] = ""
	}
	origin.Commit(files)
	for sources, want := range map[string]string{
		"lib/greeter": "modules/greeter exists", "good second/good": "another source is to go to modules/good", "good twin": "defines the type greeter already",
		"good out": "leads out", "absolute": "leads out", "plain": "not a module", "deep": "not a module", "layered": "can declare no Layer", "broken": "parms",
		"large": "limit of 16 MiB", "many": "limit of 1000 files", "missing": "no such folder", "good/module.yaml": "no such folder",
		"../x": "inside its repository", "good@nothing": "no such branch", "good@-x": "not a valid name", ".hidden": "cannot be the name",
	} {
		all := strings.Fields(sources)
		for i := range all {
			all[i] = origin.Dir + "//" + all[i]
		}
		failsWith(t, add(t, store, all...), want)
		if changed := root.Git("status", "--porcelain", "--ignored"); changed != "" {
			t.Fatalf("%s has left\n%s", sources, changed)
		}
	}
}

func TestSources(t *testing.T) {
	for text, want := range map[string]string{
		"std/sshd/": "std/sshd",
		"git@example.com:ops/lib.git//a/b/@feature/x":  "git@example.com:ops/lib.git//a/b@feature/x",
		"https://ann:hunter2@example.com/lib//a":       "https://example.com/lib//a@HEAD",
		"ssh://git@example.com/lib//@v1":               "ssh://git@example.com/lib//.@v1",
		"std/shd":                                      `did you mean "sshd"?`,
		"file:///lib":                                  "source is std/NAME or",
		"https://ann:hunter2@example.com/lib@v1":       "source is std/NAME or",
		"https://example.com/lib?token=hunter2//a@v1":  "no ? or #",
		"https://ann:hunter2%@example.com/lib//a@v1":   "malformed",
		"http://ann:hunter2@example.com/lib.git//a@v1": "in the clear",
	} {
		source, err := module.ParseSource(text)
		if got := fmt.Sprint(err); err == nil && source.String() != want || err != nil && (!strings.Contains(got, want) || strings.Contains(got, "hunter2")) {
			t.Errorf("%s gives %s, %v; want %s", text, source, err, want)
		}
	}
}

func TestACredentialIsUsedAndNotKept(t *testing.T) {
	origin := gittest.New(t)
	origin.Commit(map[string]string{"module.yaml": greeter, "text": ""})
	program, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Root: "/greeter.git", Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + origin.Dir}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	store := module.Store{Root: t.TempDir()}
	must(t, add(t, store, strings.Replace(server.URL, "://", "://ann:hunter2@", 1)+"/greeter.git//."))
	record, err := os.ReadFile(filepath.Join(store.Root, "modules/greeter", module.RecordFile))
	if err != nil || strings.Contains(string(record), "hunter2") || !strings.Contains(string(record), server.URL+"/greeter.git//.@HEAD") {
		t.Errorf("%v: %s", err, record)
	}
	_, err = plan(t, store)
	failsWith(t, err, "needs a token")
	_, err = store.PlanUpdate(t.Context(), "greeter", func(s *module.Source) error { s.Remote.Token = "hunter2\n"; return nil })
	must(t, err)
}

func TestAddRefusesAPlaceThatTheFleetExcludes(t *testing.T) {
	for glob, hides := range map[string]bool{"modules": true, "modules/**": true, "**/cron": true, "modules/other": false} {
		store := module.Store{Root: t.TempDir()}
		must(t, os.WriteFile(filepath.Join(store.Root, "datum.yaml"), fmt.Appendf(nil, "datum: v1alpha1\ntype: Fleet\nname: f\nexclude: [%q]\n", glob), 0o644))
		if err := add(t, store, "std/cron"); hides {
			failsWith(t, err, "exclude covers modules/cron")
		} else {
			must(t, err)
		}
	}
}
