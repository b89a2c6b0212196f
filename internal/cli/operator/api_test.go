package operator_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/cli"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// kedge runs a command in this process, and returns its standard output and all that it printed.
func kedge(tb testing.TB, stdin, line string) (stdout, all string, err error) {
	var out, errs strings.Builder
	root := cli.Root()
	root.SilenceUsage = true
	root.SetArgs(strings.Split(line, " "))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errs)
	err = root.ExecuteContext(tb.Context())
	return out.String(), out.String() + errs.String(), err
}

func must(tb testing.TB, line string) string {
	tb.Helper()
	stdout, all, err := kedge(tb, "https://127.0.0.1:1/hook", line)
	if err != nil {
		tb.Fatalf("kedge %s: %v\n%s", line, err, all)
	}
	return stdout
}

func logIn(tb testing.TB, f *sandboxtest.Fleet, server string) {
	tb.Setenv("XDG_CONFIG_HOME", tb.TempDir())
	tb.Setenv("KEDGE_SERVER", server)
	tb.Setenv("KEDGE_TOKEN", f.Login.Token)
	tb.Setenv("KEDGE_CA", f.CAFile())
	tb.Chdir(tb.TempDir())
}

// through logs in by way of a proxy, which calls see before it passes each request on.
func through(t *testing.T, f *sandboxtest.Fleet, see func(*http.Request)) {
	target, err := url.Parse(f.Server.HTTPURL)
	f.Check(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		see(r)
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	logIn(t, f, proxy.URL)
}

func TestEveryOperationHasACommandThatPrintsJSON(t *testing.T) {
	f := sandboxtest.Standard(t)
	f.Agent("web-1", "staging", "web")
	f.Tag("v1.0.0", sandboxtest.Motd("one"))
	operations, unused := http.NewServeMux(), map[string]bool{}
	for path, methods := range sandboxtest.Get[struct{ Paths map[string]map[string]any }](f, "/api/openapi.json").Paths {
		for method := range methods {
			pattern := strings.ToUpper(method) + " " + path
			operations.Handle(pattern, http.NotFoundHandler())
			unused[pattern] = true
		}
	}
	if len(unused) < 50 {
		t.Fatalf("the API lists only %d operations", len(unused))
	}
	var lock sync.Mutex
	through(t, f, func(r *http.Request) {
		lock.Lock()
		defer lock.Unlock()
		_, pattern := operations.Handler(r)
		delete(unused, pattern)
	})
	run := func(lines ...string) {
		for _, line := range lines {
			if stdout := must(t, line+" --json"); !json.Valid([]byte(stdout)) {
				t.Errorf("kedge %s --json printed:\n%s", line, stdout)
			}
		}
	}
	for _, noun := range []struct{ word, key, create, set string }{
		{"env", "qa", "qa", " --soak 1m"}, {"ring", "edge", "edge", " --halt-count 2"}, {"role", "cache", "cache", " --priority 5"},
		{"secret", "db", "db", ""}, {"var", "zone", "zone a", " b"}, {"webhook", "127.0.0.1", "--url-file -", " --events build.failed"},
		{"token", "ci", "ci", "none"}, {"token enroll", "db-1", "--hostname db-1", "none"},
	} {
		run(noun.word+" create "+noun.create, noun.word+" list", noun.word+" show "+noun.key)
		if noun.set != "none" {
			run(noun.word + " set " + noun.key + noun.set)
		}
		run(noun.word + " delete " + noun.key + " --yes")
	}
	f.Check(os.WriteFile("datum.yaml", []byte(sandboxtest.Native()["datum.yaml"]), 0o644))
	run("account show", "account set --list-merge concat", "env set prod --requires-approval", "machine set web-1 --region eu",
		"release build v1.0.0 --canary", "release list", "release mark v1.0.0 --notes first", "release builds", "release builds v1.0.0",
		"release preview v1.0.0", "release previews", "release previews v1.0.0", "deploy v1.0.0 --no-wait")
	f.Await("the gate", func() bool { return f.Status("v1.0.0").Summary.AwaitingApproval })
	run("rollout approve v1.0.0", "rollout list", "rollout status", "rollout machines", "rollout failures", "rollout results",
		"rollout halt", "rollout start v1.0.0 --no-wait", "rollout cancel --yes", "release yank v1.0.0 --yes",
		"fleet", "fleet drift --since 1h", "fleet drift list --machine web-1", "event list",
		"machine list", "machine sync --dry-run", "machine why web-1", "machine values web-1", "machine results web-1")
	for word, key := range map[string]string{"env": "staging", "ring": "web", "machine": "web-1"} {
		run(word+" pause "+key+" --wait 0s", word+" unpause "+key, word+" reapply "+key)
	}
	run("secret create key", "secret set key --env prod", "secret delete key --env prod --yes", "change list", "change show 1", "var create motto up", "change undo latest --yes")
	for _, refused := range []string{"change retry 1", "change approve 1"} {
		if _, all, err := kedge(t, "", refused); err == nil {
			t.Errorf("kedge %s took a change that is over:\n%s", refused, all)
		}
	}
	run("machine delete web-1 --yes")
	lock.Lock()
	defer lock.Unlock()
	if len(unused) > 0 {
		t.Errorf("no command reaches:\n%s", strings.Join(slices.Sorted(maps.Keys(unused)), "\n"))
	}
}

func TestTwoEditsOfValuesAtOnceLoseNeither(t *testing.T) {
	f := sandboxtest.Standard(t)
	var overtake sync.Once
	through(t, f, func(r *http.Request) {
		if r.Method == http.MethodPatch {
			overtake.Do(func() { f.Patch(r.URL.Path, sandboxtest.JSON{"config_values": sandboxtest.JSON{"theirs": 1}}) })
		}
	})
	if shown := must(t, "env set prod --set mine=2"); !strings.Contains(shown, "theirs = 1") || !strings.Contains(shown, "mine = 2") {
		t.Errorf("an edit was lost:\n%s", shown)
	}
}

func TestTwoEditsOfLabelsAtOnceLoseNeither(t *testing.T) {
	f := sandboxtest.Standard(t)
	f.Scripted("web-1", "staging", "web")
	var overtake sync.Once
	through(t, f, func(r *http.Request) {
		if r.Method == http.MethodPatch {
			overtake.Do(func() { f.Patch(r.URL.Path, sandboxtest.JSON{"labels": sandboxtest.JSON{"theirs": "1"}}) })
		}
	})
	if shown := must(t, "machine set web-1 --label mine=2"); !strings.Contains(shown, "mine=2, theirs=1") {
		t.Errorf("an edit was lost:\n%s", shown)
	}
}

func TestSyncLeavesAloneWhatNoLabelNames(t *testing.T) {
	f := sandboxtest.Standard(t)
	f.Scripted("web-1", "staging", "web")
	through(t, f, func(r *http.Request) {
		if r.Method == http.MethodPatch {
			f.Patch(r.URL.Path, sandboxtest.JSON{"environment_slug": "prod"})
		}
	})
	t.Chdir(t.TempDir())
	f.Check(os.WriteFile("datum.yaml", []byte(`{datum: v1alpha1, type: Fleet, name: test}
---
{datum: v1alpha1, type: Host, name: web-1, labels: {ring: db}}`), 0o600))
	must(t, "machine sync --yes")
	if m := sandboxtest.Get[protocol.Machine](f, protocol.PathMachines+"/web-1"); m.EnvironmentSlug != "prod" || m.RingSlug != "db" {
		t.Errorf("the machine is in %s and %s", m.EnvironmentSlug, m.RingSlug)
	}
}

func TestTextFromMachinesStaysText(t *testing.T) {
	const text = "MARK\x1b[2J\u009b31m\r\a\u202e"
	f := sandboxtest.Standard(t)
	logIn(t, f, f.Login.Server)
	m := f.Scripted("web-1", "staging", "web")
	unit := protocol.Unit{Ref: text, Action: protocol.ActionUpdate, State: protocol.UnitFailed, Reason: text, Diff: text, Triggers: []string{text}}
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	m.Apply(unit)
	f.AwaitRollout("v1.0.0", protocol.RolloutHalted)
	preview := sandboxtest.Post[protocol.Preview](f, protocol.PathReleases+"/v1.0.0/preview", nil)
	f.Check(m.AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: preview.UUID, Units: []protocol.Unit{unit}}))
	f.Check(m.Report(t.Context(), protocol.Report{Drift: []protocol.DriftRecord{
		{ID: rand.Text(), Ref: text, Reason: text, Diff: text, FoundAt: time.Now(), Restarted: []string{text}},
	}}))
	m.Status.LocalPause, m.Status.LocalPauseReason = true, text
	m.Assignment()
	for _, line := range []string{
		"rollout watch", "rollout failures", "rollout results --diff", "machine results web-1 --diff", "machine show web-1",
		"release previews v1.0.0", "fleet drift", "fleet drift list", "fleet drift list --diff",
	} {
		for _, line := range []string{line, line + " --json"} {
			if _, all, _ := kedge(t, "", line); !strings.Contains(all, "MARK") || strings.ContainsAny(all, "\x1b\u009b\r\a\u202e") {
				t.Errorf("kedge %s printed %q", line, all)
			}
		}
	}
}

func TestAReviewFoldsTheVariantsOfAChange(t *testing.T) {
	f := sandboxtest.Standard(t)
	logIn(t, f, f.Login.Server)
	var machines []*sandboxtest.Scripted
	for i := range 10 {
		machines = append(machines, f.Scripted(fmt.Sprint("web-", i), "prod", "web"))
		machines[i].Assignment()
	}
	f.Release("v1.30.0", sandboxtest.Motd("one"))
	must(t, "machine pause web-9 --wait 0s")
	preview := sandboxtest.Post[protocol.Preview](f, protocol.PathReleases+"/v1.30.0/preview", nil)
	for i, m := range machines[:8] {
		units := []protocol.Unit{
			{Ref: "File[nginx-config]", Action: protocol.ActionUpdate, Reason: "content differs", Diff: "-a\n+b\n", Triggers: []string{"Service[nginx]"}},
			{Ref: "File[motd]", Action: protocol.ActionCreate, Diff: fmt.Sprintf("+id %d\n", i)},
			{Ref: "File[site]", Action: protocol.ActionUpdate, Diff: fmt.Sprintf("--- a\n id %d\n+name %s\n", i, m.Hostname)},
		}
		switch i {
		case 6:
			units = []protocol.Unit{{Ref: "Package[nginx]", State: protocol.UnitFailed, Reason: "no repository offers it"}}
		case 7:
			units = nil
		}
		f.Check(m.AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: preview.UUID, Units: units}))
	}
	const want = `
6 machines: File[nginx-config] would change, and trigger Service[nginx]
    on web-0, web-1, web-2, web-3 and 2 more
    content differs
    -a
    +b

1 machine: File[motd] would be created
    on web-0
    +id 0

1 machine: File[motd] would be created
    on web-1
    +id 1

1 machine: File[motd] would be created
    on web-2
    +id 2

3 machines: File[motd] would be created in 3 other ways, which --all shows

6 machines: File[site] would change
    on web-0, web-1, web-2, web-3 and 2 more
    shown for web-0; the others differ only in their hostname or in unchanged lines
    --- a
     id 0
    +name web-0

1 machine: Package[nginx] would fail
    on web-6
    because no repository offers it

1 machine would not change.
1 machine paused, so not asked: web-9.
1 machine did not answer: web-8.
`
	if got := must(t, "release previews v1.30.0"); !strings.Contains(got, want) {
		t.Errorf("the review is:\n%s", got)
	}
	if got := must(t, "release previews v1.30.0 --all"); !strings.Contains(got, "+id 5") || !strings.Contains(got, "+name web-5") {
		t.Errorf("the whole review is:\n%s", got)
	}
}
