package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
	"kedge/internal/server/control"
)

func builds(f *fleet) []protocol.Build {
	f.T.Helper()
	return sandboxtest.Get[[]protocol.Build](f, protocol.PathBuilds)
}

// serveShakily makes the account's repository one that cannot be reached during a build while shaky is
// set, and counts the refusals. Call publish after each change to it.
func serveShakily(f *fleet, shaky *atomic.Bool, refused *atomic.Int32) (publish func()) {
	files := http.FileServer(http.Dir(filepath.Join(f.Repo.Dir, ".git")))
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		running, _ := client.Call[[]protocol.Build](r.Context(), f.API, http.MethodGet, protocol.PathBuilds+"?status=running", nil)
		if len(running) > 0 && shaky.Load() {
			refused.Add(1)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		files.ServeHTTP(w, r)
	}))
	f.T.Cleanup(remote.Close)
	wire(f, control.Wiring{RepoURL: &remote.URL})
	return func() { git(f, "update-server-info") }
}

func TestTrackedTagsOutlastAnOutageAndComeFiftyAtATime(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	var shaky atomic.Bool
	var refused atomic.Int32
	publish := serveShakily(f, &shaky, &refused)
	f.Tag("v1.0.0", sandboxtest.Motd("one"))
	publish()
	f.Patch(protocol.PathAccount, body{"track_config_tags": true})
	f.Await("the first tag", func() bool { return versions(f) == "v1.0.0" })

	shaky.Store(true)
	f.Tag("v2.0.0", sandboxtest.Motd("two"))
	for i := 1; i <= 55; i++ {
		git(f, "tag", fmt.Sprint("v2.0.", i))
	}
	publish()
	f.Await("the outage", func() bool { return refused.Load() > 3 })
	equal(t, "builds", len(builds(f)), 1+50)

	shaky.Store(false)
	f.Skip(time.Minute)
	f.Await("the rest to be queued", func() bool { return len(builds(f)) > 1+50 })
	equal(t, "the releases", versions(f), "v2.0.0 v1.0.0")
}

func TestAMovedTagRebindsNothingAndADeletedOneKeepsItsRelease(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	m := f.Scripted("web-1", "staging", "web")
	wire(f, control.Wiring{TagOrder: new("date"), TagPattern: new("*")})
	tagOn := func(day int, name string) {
		f.Repo.Date = fmt.Sprintf("2026-01-%02dT12:00:00Z", day)
		f.Tag(name, sandboxtest.Motd(f.Repo.Date))
	}
	tagOn(1, "v5.0.0")
	f.Patch(protocol.PathAccount, body{"track_config_tags": true})
	f.Await("the first tag", func() bool { return versions(f) == "v5.0.0" })
	tagOn(2, "v4.0.0")
	tagOn(3, "v3.0.0")
	f.Await("the next two", func() bool { return versions(f) == "v3.0.0 v4.0.0 v5.0.0" })

	git(f, "tag", "--delete", "v4.0.0")
	tagOn(4, "v3.0.0")
	f.Await("the moved tag's build", func() bool { return builds(f)[0].Status == protocol.BuildFailed })
	contains(t, "its error", builds(f)[0].Error, "cannot move")
	for _, want := range []string{"v5.0.0", "v4.0.0", "v3.0.0"} {
		equal(t, "the next release", m.Apply().Artifact.Version, want)
	}
}

func TestChangesThatNoViewShowsAreLogged(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	wire(f, control.Wiring{RepoURL: new("https://git.example.com/fleet.git"), AllowedSigners: new("ssh-ed25519 AAAAC3one")})
	hook := sandboxtest.Post[protocol.Webhook](f, protocol.PathWebhooks, body{"url": "https://chat.example.com/a", "secret": "one"})
	for want, change := range map[string]func(){
		"allowed signers": func() { wire(f, control.Wiring{AllowedSigners: new("ssh-ed25519 AAAAC3two")}) },
		"credentials":     func() { wire(f, control.Wiring{Token: new("another")}) },
		"updated_at":      func() { f.Patch(client.Item(protocol.PathWebhooks, hook.UUID), body{"secret": "two"}) },
	} {
		change()
		contains(t, "the last event", events(f, "")[0].Text, want)
	}
}

func TestAllowedSignersMustBePublicKeys(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	operator, err := f.Server.Plane.Operator(t.Context(), server.DefaultAccount)
	f.Check(err)
	for _, text := range []string{"# nobody\n", "ops@example.com\n", "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n"} {
		_, err := operator.Wire(t.Context(), control.Wiring{AllowedSigners: &text})
		equal(t, "refused "+text, err != nil && strings.Contains(err.Error(), "no SSH public key"), true)
	}
}

func TestAVeryShortSecretGetsAWarning(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	contains(t, "the warning", sandboxtest.Post[protocol.Secret](f, protocol.PathSecrets, body{"name": "PIN", "value": "1234"}).Warning, "short")
	f.Patch(protocol.PathSecrets+"/PIN", body{"value": "open-sesame"})
	equal(t, "the warning afterwards", sandboxtest.Get[protocol.Secret](f, protocol.PathSecrets+"/PIN").Warning, "")
}
