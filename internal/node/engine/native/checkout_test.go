package native_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"kedge/internal/git/gittest"
	"kedge/internal/node/engine"
)

// gitServer serves a repository over HTTP. It asks during about each request, which may alter or refuse it.
func gitServer(t *testing.T, origin *gittest.Repo, during func(http.ResponseWriter, *http.Request) bool) *httptest.Server {
	program, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + origin.Dir + "/.git", "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if during == nil || during(w, r) {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func checkoutOf(url, commit string, more ...string) string {
	return fmt.Sprintf("Checkout[app] {path: /app, url: '%s', commit: '%s', %s}\n", url, commit, strings.Join(more, ", "))
}

func TestACheckoutFromCommitToCommit(t *testing.T) {
	t.Parallel()
	origin, m := gittest.New(t), newMachine(t)
	first := origin.Commit(map[string]string{
		".gitattributes": "same export-ignore export-subst\n", "same": "$Format:%H$", "bin/run": "#!1", "old/file": "old", "link": "-> same", "taken": "theirs",
	})
	origin.Git("rm", "-rq", "old")
	second := origin.Commit(map[string]string{"bin/run": "#!2"})
	server := gitServer(t, origin, nil)
	m.put(`app/taken 0600 "mine"
		app/old/data 0644 "data"`)
	const common = `app/ 0755
		app/.gitattributes 0644 "same export-ignore export-subst\n"
		app/bin/ 0755
		app/bin/run 0755 "#!%s"
		app/link -> same
		app/old/ 0755
		app/old/data 0644 "data"
		%sapp/same 0644 "$Format:%%H$"
		app/taken 0644 "theirs"`
	atFirst, atSecond, found := fmt.Sprintf(common, "1", "app/old/file 0644 \"old\"\n"), fmt.Sprintf(common, "2", ""), list(t, m.root)
	release := func(documents string) string {
		return report(m.run(m.load(m.repository(pruningHead, documents)), engine.Options{Prune: engine.PruneDropped}))
	}

	expect(t, "the report", release(checkoutOf(server.URL, first)), "Checkout[app] update converged: install commit "+first)
	expect(t, "the first commit", list(t, m.root), atFirst)
	expect(t, "what is kept", m.kept(), `app/taken "mine"`)
	before, err := os.Stat(m.root + "/app/same")
	must(t, err)

	m.tryShort(checkoutOf(server.URL, second))
	expect(t, "the second commit", list(t, m.root), atSecond)
	if after, err := os.Stat(m.root + "/app/same"); err != nil || !os.SameFile(before, after) {
		t.Errorf("a file that both commits have was written again: %v", err)
	}
	server.Close()
	expect(t, "what was not undone", m.undo(), "")
	expect(t, "the disk after an undo", list(t, m.root), atFirst)

	m.put(`app/old/file 0644 "edited"`)
	expect(t, "a repair without the server", release(checkoutOf(server.URL, first)), "Checkout[app] update converged: restore old/file")
	expect(t, "the repaired disk", list(t, m.root), atFirst)
	release("")
	expect(t, "the pruned disk", list(t, m.root), found)
}

func TestAQuietCheckoutNeedsNoGit(t *testing.T) {
	origin, m := gittest.New(t), newMachine(t)
	server := gitServer(t, origin, nil)
	first, second := origin.Commit(map[string]string{"f": "1"}), origin.Commit(map[string]string{"f": "2"})
	m.apply(checkoutOf(server.URL, first))
	t.Setenv("PATH", t.TempDir())
	expect(t, "a quiet pass", report(m.apply(checkoutOf(server.URL, first))), "Checkout[app] none converged")
	expect(t, "a new commit", report(m.apply(checkoutOf(server.URL, second))), "Checkout[app] update failed: git is not installed; declare Package[git]")
}

func TestACheckoutFromEachKindOfServer(t *testing.T) {
	for name, serve := range map[string]func(*testing.T, *gittest.Repo, *machine) (url string){
		"the old protocol": func(t *testing.T, origin *gittest.Repo, _ *machine) string {
			return gitServer(t, origin, func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Git-Protocol"); return true }).URL
		},
		"plain files": func(t *testing.T, origin *gittest.Repo, _ *machine) string {
			origin.Git("update-server-info")
			server := httptest.NewServer(http.FileServer(http.Dir(origin.Dir + "/.git")))
			t.Cleanup(server.Close)
			return server.URL
		},
		"a directory in the root": func(_ *testing.T, origin *gittest.Repo, m *machine) string {
			origin.Git("clone", "--quiet", "--bare", ".", m.root+"/two words")
			return "file:///two%20words"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			origin, m := gittest.New(t), newMachine(t)
			older := origin.Commit(map[string]string{"f": "older"})
			origin.Commit(map[string]string{"f": "newer"})
			url := serve(t, origin, m)
			if got := report(m.apply(checkoutOf(url, strings.Repeat("a", 40)))); !strings.Contains(got, "it has no such commit") {
				t.Errorf("a commit that is not there: %s", got)
			}
			expect(t, "the report", report(m.apply(checkoutOf(url, older))), "Checkout[app] create converged: /app is missing")
			expect(t, "the disk", list(t, m.root+"/app"), `f 0644 "older"`)
		})
	}
}

func TestTheTokenOfACheckoutShowsNowhere(t *testing.T) {
	t.Parallel()
	const token = "t0ken-of-a-checkout"
	origin, m := gittest.New(t), newMachine(t)
	commit := origin.Commit(map[string]string{"f": "1"})
	var admitted atomic.Bool
	server := gitServer(t, origin, func(w http.ResponseWriter, r *http.Request) bool {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, name := range commands {
			if line, _ := os.ReadFile(name); strings.Contains(string(line), "git") && strings.Contains(string(line), token) {
				t.Errorf("the token is in %q", line)
			}
		}
		user, password, _ := r.BasicAuth()
		if user == "deploy" && password == token && admitted.Load() {
			return true
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		http.Error(w, "wrong password "+password, http.StatusUnauthorized)
		return false
	})
	m.secrets["git"] = token + "\n"
	documents := checkoutOf(strings.Replace(server.URL, "//", "//deploy@", 1), commit, "tokenRef: git")
	if got := report(m.tryShort(documents)); !strings.Contains(got, "Authentication failed") || strings.Contains(got, token) {
		t.Errorf("a refused token: %s", got)
	}
	admitted.Store(true)
	expect(t, "the report", report(m.tryShort(documents)), "Checkout[app] create converged: /app is missing")
	if stored := list(t, m.state) + list(t, m.root); strings.Contains(stored, token) || strings.Contains(stored, server.Listener.Addr().String()) {
		t.Errorf("the token or the address is on disk:\n%s", stored)
	}

	inURL := m.repository(repositoryHead, checkoutOf(server.URL+"/{{ values.key }}", origin.Commit(nil)))
	program, err := m.engine.Load(context.Background(), engine.Input{Dir: inURL, Host: "test", Values: map[string]any{"key": token}, KnownSecrets: []string{token}})
	must(t, err)
	if got := report(m.run(program, engine.Options{})); !strings.Contains(got, "use tokenRef") {
		t.Errorf("a secret in the address: %s", got)
	}
}

func TestACheckoutRunsNoHookOrFilter(t *testing.T) {
	origin, m, home := gittest.New(t), newMachine(t), t.TempDir()
	commit := origin.Commit(map[string]string{".gitattributes": "* filter=f\n", "f": "1"})
	ran := filepath.Join(home, "ran")
	config := fmt.Sprintf("[filter \"f\"]\nsmudge = touch %[1]s\n[core]\nfsmonitor = touch %[1]s\n[uploadpack]\npackObjectsHook = touch %[1]s\n", ran)
	// The tree is a clone of its owner's, and the very repository that is fetched from.
	origin.Git("clone", "--quiet", "--no-checkout", ".", m.root+"/app")
	for _, name := range []string{home + "/.gitconfig", m.root + "/app/.git/config"} {
		must(t, os.WriteFile(name, []byte(config), 0o644))
	}
	must(t, os.MkdirAll(m.root+"/app/.git/hooks", 0o755))
	must(t, os.WriteFile(m.root+"/app/.git/hooks/post-checkout", []byte("#!/bin/sh\ntouch "+ran), 0o755))
	t.Setenv("HOME", home)
	theirs := list(t, m.root+"/app/.git")
	expect(t, "the report", report(m.apply(checkoutOf("file:///app", commit))), "Checkout[app] update converged: install commit "+commit)
	expect(t, "the owner's repository", list(t, m.root+"/app/.git"), theirs)
	if _, err := os.Stat(ran); !os.IsNotExist(err) {
		t.Errorf("a hook or a filter ran: %v", err)
	}
}

func TestWhatACommitDoesNotHoldNeedsItsOwnResource(t *testing.T) {
	t.Parallel()
	origin, m := gittest.New(t), newMachine(t)
	url, inner := gitServer(t, origin, nil).URL, origin.Commit(map[string]string{"f": "1"})
	origin.Write(map[string]string{"big": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"})
	origin.Git("add", "big")
	origin.Git("update-index", "--add", "--cacheinfo", "160000,"+inner+",lib/sub")
	origin.Git("commit", "--quiet", "--message=hollow")
	documents := checkoutOf(url, origin.Git("rev-parse", "HEAD"))
	for _, step := range []struct{ says, remedy string }{
		{`"big" is a Git LFS pointer`, "File[big] {path: /app/big, state: absent}\n"},
		{`"lib/sub" is a submodule at ` + inner, "Checkout[sub] {path: /app/lib/sub, url: '" + url + "', commit: '" + inner + "'}\n"},
	} {
		if got := report(m.apply(documents)); !strings.Contains(got, step.says) {
			t.Errorf("want %s: %s", step.says, got)
		}
		expect(t, "the disk after a refusal", list(t, m.root), "")
		documents += step.remedy
	}
	m.apply(documents)
	expect(t, "the disk", list(t, m.root+"/app"), `f 0644 "1"
		lib/ 0755
		lib/sub/ 0755
		lib/sub/f 0644 "1"`)
	expect(t, "the next pass", string(m.apply(documents).Outcome), "converged")
}

func TestACommitCannotBringARepository(t *testing.T) {
	t.Parallel()
	origin, m := gittest.New(t), newMachine(t)
	origin.Commit(map[string]string{"config": "x"})
	for _, name := range []string{".git", ".GIT", ".."} {
		mktree := exec.Command("git", "-C", origin.Dir, "mktree")
		mktree.Stdin = strings.NewReader("040000 tree " + origin.Git("rev-parse", "HEAD^{tree}") + "\t" + name + "\n")
		tree, err := mktree.Output()
		must(t, err)
		commit := origin.Git("commit-tree", "-m", "odd", strings.TrimSpace(string(tree)))
		origin.Git("tag", "--force", "odd", commit)
		if got := report(m.apply(checkoutOf(gitServer(t, origin, nil).URL, commit))); !strings.Contains(got, "failed: cannot check out") {
			t.Errorf("%s: %s", name, got)
		}
	}
	expect(t, "the disk", list(t, m.root), "")
}

func TestCheckoutsThatCannotBeMeantAreRefused(t *testing.T) {
	commit := strings.Repeat("a", 40)
	for documents, want := range map[string]string{
		checkoutOf("https://example.com/a", "main"):                                "must be a whole commit id",
		checkoutOf("https://me:hunter22@example.com/a", commit):                    "must hold no password",
		checkoutOf("https://{{ secrets.a }}@example.com/a", commit):                "secrets",
		checkoutOf("ext::sh", commit):                                              "must be a URL",
		checkoutOf("-oProxyCommand=x:a", commit):                                   "must be a URL",
		checkoutOf("git@example.com:a", commit, "tokenRef: a"):                     "needs an https:// url",
		"Checkout[app] {path: /app, commit: " + commit + "}":                       "desired.url",
		checkoutOf("file:///a", commit) + "Archive[a] {path: /app, state: absent}": "both manage /app",
	} {
		m := newMachine(t)
		_, err := m.engine.Load(context.Background(), engine.Input{Dir: m.repository(repositoryHead, documents), Host: "test"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%s: got %v, want %q", documents, err, want)
		}
	}
}
