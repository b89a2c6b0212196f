package git_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/git"
	"kedge/internal/git/gittest"
)

const token = "tok%en'$(x)\\1234"

func TestRemoteCheck(t *testing.T) {
	for remote, want := range map[git.Remote]string{
		{URL: "git@example.com:ops/fleet.git"}:                      "git@example.com:ops/fleet.git <nil>",
		{URL: "ssh://git@example.com/fleet"}:                        "ssh://git@example.com/fleet <nil>",
		{URL: "https://me:hunter22@example.com/a@b"}:                "https://example.com/a@b <nil>",
		{URL: "https://hunter22@example.com"}:                       "https://example.com <nil>",
		{URL: "https://me:hunter22/x@example.com/a"}:                "URL https://example.com/a is malformed",
		{URL: "ssh://me:hunter22@example.com/a"}:                    "needs https://",
		{URL: "http://example.com/a", Token: "hunter22"}:            "in the clear",
		{URL: "git@example.com:a", Token: "hunter22"}:               "needs an https:// URL",
		{URL: "https://example.com", Token: "hunter22\nhost=other"}: "more than one line",
		{URL: "git@example.com:a", SSHKey: "ssh-ed25519 AAAA"}:      "not a private key",
		{URL: "ftp://example.com/a"}:                                `scheme "ftp"`,
		{URL: "--upload-pack=x"}:                                    "begins with a dash",
		{}:                                                          "empty",
	} {
		if got := fmt.Sprint(remote, remote.Check()); !strings.Contains(got, want) || strings.Contains(got, "hunter22") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// private serves a repository over smart HTTP to those who know the token.
func private(t *testing.T, origin *gittest.Repo, during func()) *httptest.Server {
	program, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + origin.Dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		during()
		if _, password, _ := r.BasicAuth(); password != token {
			w.Header().Set("WWW-Authenticate", "Basic")
			http.Error(w, "wrong password "+password, http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestToken(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	want := origin.Commit(nil)
	server := private(t, origin, func() {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range commands {
			if line, _ := os.ReadFile(path); strings.Contains(string(line), "git") && strings.Contains(string(line), `x)\1234`) {
				t.Errorf("the token is in %q", line)
			}
		}
	})
	inURL := strings.Replace(server.URL, "//", "//me:tok%25en'$(x)%5C1234@", 1)
	for _, remote := range []git.Remote{{URL: server.URL + "/.git", Token: "\ufeff" + token + "\r\n"}, {URL: inURL + "/.git"}} {
		if got, err := fetched(t, remote).Resolve(t.Context(), git.Head); got.Commit != want {
			t.Errorf("got %v, %v", got, err)
		}
	}
	_, err := git.Remote{URL: server.URL + "/.git", Token: "hunter22"}.Lookup(t.Context(), "main")
	if wantError(t, err, "Authentication failed"); strings.Contains(err.Error(), "hunter22") {
		t.Errorf("the token is in %q", err)
	}
	_, err = git.Remote{URL: server.URL + "/.git"}.Lookup(t.Context(), "main")
	wantError(t, err, "it needs a token")
}

func TestTokenDoesNotFollowARedirect(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	origin.Commit(nil)
	other := private(t, origin, func() {})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL+r.RequestURI, http.StatusFound)
	}))
	defer server.Close()
	_, err := git.Remote{URL: server.URL + "/.git", Token: token}.Lookup(t.Context(), "main")
	wantError(t, err, "it needs a token")
}

func TestCancelEndsAHungFetchWithItsHelpers(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close() // waits for the helper's connection to end
	if err := git.NewMirror(t.TempDir(), git.Remote{URL: server.URL}).Fetch(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
