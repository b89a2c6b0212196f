package web_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
)

type JSON = sandboxtest.JSON

// busyFleet has something on every page. v1.0.0 reached every machine, v1.1.0 failed in staging and was
// yanked, its hotfix v1.1.1 is halfway through prod, and v1.2.0 has been previewed.
type busyFleet struct {
	*sandboxtest.Fleet
	preview, enrollment string
	// failing is a machine of prod that failed on v1.1.1, and paused one that is paused.
	failing, paused string
}

// startBusyFleet makes 6 machines in staging and the rest in prod. Extra ends every free text.
func startBusyFleet(tb testing.TB, size int, extra string) busyFleet {
	tb.Helper()
	f := busyFleet{Fleet: sandboxtest.Start(tb, func(c *server.Config) { c.AllowPrivateWebhooks = true })}
	ctx, post := tb.Context(), func(path string, body any) { sandboxtest.Post[any](f.Fleet, path, body) }
	receiver := httptest.NewServer(http.NotFoundHandler())
	tb.Cleanup(receiver.Close)
	post(protocol.PathWebhooks, JSON{"url": receiver.URL, "secret": "shared"})
	post(protocol.PathSecrets, JSON{"name": "DB_PASSWORD", "value": "hunter2-hunter2"})
	f.Patch(protocol.PathAccount, JSON{"config_values": JSON{"db": JSON{"password": "{{ secrets.DB_PASSWORD }}"}, "nginx": JSON{"workers": 2}}})
	post(protocol.PathEnvironments, JSON{"slug": "staging"})
	post(protocol.PathEnvironments, JSON{"slug": "prod", "name": "Production" + extra, "config_values": JSON{"nginx": JSON{"workers": 16}, "banner": "Be careful" + extra}})
	var staging, prod sandbox.Crowd
	for i, ring := range []string{"web", "db", "edge"} {
		post(protocol.PathRings, JSON{"slug": ring, "wave_ladder": []protocol.WaveStep{{Pct: 100}}})
		few, err := f.AddCrowd(ctx, "staging", ring, 2)
		f.Check(err)
		many, err := f.AddCrowd(ctx, "prod", ring, (size-6+i)/3)
		f.Check(err)
		staging, prod = append(staging, few...), append(prod, many...)
	}

	quiet := protocol.Unit{Ref: "Package[nginx]", Action: protocol.ActionNone, State: protocol.UnitConverged}
	changed := protocol.Unit{
		Ref: "File[nginx-config]" + extra, Action: protocol.ActionUpdate, State: protocol.UnitConverged, Reason: "content differs" + extra,
		Diff:     "--- current\n+++ desired\n@@ -1,4 +1,4 @@\n user www-data;\n-worker_connections 768;\n+worker_connections 4096;" + extra + "\n keepalive_timeout 65;\n",
		Triggers: []string{"Service[nginx]" + extra},
	}
	failed := protocol.Unit{Ref: "File[site]" + extra, Action: protocol.ActionUpdate, State: protocol.UnitFailed, Reason: "cannot set the owner: there is no user shopp" + extra}
	f.Skip(24 * time.Hour) // drift can date only from after enrolment
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	f.Check(staging.Apply(ctx, quiet, changed))
	f.Check(prod.Apply(ctx, quiet, changed))
	f.Deploy("v1.1.0", sandboxtest.Motd("two"))
	f.Check(staging[:2].Apply(ctx, quiet, failed))
	post(protocol.PathReleases+"/v1.1.0/yank", JSON{"reason": "a misspelt owner" + extra})

	f.Patch(protocol.PathEnvironments+"/prod", JSON{"requires_approval": true, "soak_seconds": 1800, "offline_tolerance_pct": 5})
	f.Deploy("v1.1.1", sandboxtest.Motd("three"))
	f.Check(staging.Apply(ctx, quiet, changed))
	ladder := []protocol.WaveStep{{Pct: 10}, {AfterSeconds: 1, Pct: 70}, {AfterSeconds: 1800, Pct: 100}}
	f.Patch(protocol.PathRings+"/db", JSON{"wave_ladder": ladder})
	f.Patch(protocol.PathRings+"/edge", JSON{"max_in_flight": 2})
	post(protocol.PathRollouts+"/v1.1.1/approve", nil)
	f.Skip(2 * time.Second)
	f.failing, f.paused = prod[0].Hostname, prod[1].Hostname
	f.Check(prod[:1].Apply(ctx, quiet, changed, failed))
	f.Check(prod[1:len(prod)*2/3].Apply(ctx, quiet, changed))
	post(protocol.PathMachines+"/"+f.paused+"/config-pause", JSON{"reason": "replacing a disk" + extra})
	f.Patch(protocol.PathMachines+"/"+f.paused, JSON{"labels": JSON{"rack": "b7" + extra}, "region": "eu-west" + extra})

	everyone := slices.Concat(staging, prod)
	f.Check(everyone.Each(func(i int, m sandbox.Member) error {
		return m.Report(ctx, protocol.Report{Drift: []protocol.DriftRecord{{
			ID: rand.Text(), Ref: []string{"File[motd]", "File[sshd-config]", changed.Ref}[i%3], Reason: changed.Reason, Diff: changed.Diff,
			FoundAt: f.Now().Add(-time.Duration(i*i*i%1399) * time.Minute), LastedMS: new(float64(20 + i%90)), Repaired: true, Kept: "/var/lib/kedge/kept/1" + extra,
		}}})
	}))

	f.Tag("v1.1.2", sandboxtest.Native("type: Flie\nname: motd"))
	if _, err := f.API.Build(ctx, protocol.BuildRequest{GitRef: "v1.1.2"}); err == nil {
		tb.Fatal("a release with an unknown type was built")
	}
	f.Release("v1.2.0", sandboxtest.Motd("four"))
	f.Patch(protocol.PathReleases+"/v1.2.0", JSON{"notes": "More connections" + extra})
	f.preview = sandboxtest.Post[protocol.Preview](f.Fleet, protocol.PathReleases+"/v1.2.0/preview", JSON{}).UUID
	planned := changed
	planned.State = protocol.UnitDrifted
	f.Check(everyone[1:].Each(func(i int, m sandbox.Member) error {
		units := [][]protocol.Unit{{planned, failed}, {planned}, {planned}, {}}[i%4]
		return m.AnswerPreview(ctx, protocol.PreviewAnswer{UUID: f.preview, Units: sandbox.Copies(units...)})
	}))
	_, err := prod[1].Poll(ctx, protocol.Poll{Status: protocol.AgentStatus{
		PauseConfirmed: true, LocalPause: true, LocalPauseReason: "debugging" + extra, PausedResources: []string{changed.Ref}, Version: "1.0" + extra,
	}})
	f.Check(err)
	f.enrollment = sandboxtest.Get[[]protocol.EnrollmentToken](f.Fleet, protocol.PathEnrollmentTokens)[0].UUID
	f.Await("the webhook to fail", func() bool {
		return sandboxtest.Get[[]protocol.Webhook](f.Fleet, protocol.PathWebhooks)[0].LastError != ""
	})
	return f
}

var listPages = []string{
	"/", "/rollouts", "/releases", "/builds", "/previews", "/machines", "/enrollments", "/drift", "/environments", "/rings", "/webhooks", "/events",
}

func (f busyFleet) pages() []string {
	machine := "/machines/" + f.failing
	return append(slices.Clone(listPages), "/rollouts/v1.1.1", "/rollouts/v1.1.0", "/previews/"+f.preview,
		machine, machine+"/values", machine+"/drift", machine+"/events", "/machines/"+f.paused)
}

// actions has the path of every action.
func (f busyFleet) actions() []string {
	paths := []string{
		"/rollouts/v1.1.1/approve", "/rollouts/v1.1.1/halt", "/rollouts/v1.1.1/cancel", "/builds/new",
		"/releases/v1.2.0/roll-out", "/releases/v1.2.0/preview", "/releases/v1.2.0/yank",
		"/enrollments/new", "/enrollments/" + f.enrollment + "/revoke", "/machines/" + f.failing + "/move",
	}
	for _, object := range []string{"/environments/prod", "/rings/web", "/machines/" + f.failing} {
		paths = append(paths, object+"/pause", object+"/unpause", object+"/reapply")
	}
	return paths
}

// visitor is a browser without JavaScript.
type visitor struct {
	fleet  *sandboxtest.Fleet
	client *http.Client
	header http.Header
}

type visit struct {
	*http.Response
	tb   testing.TB
	html string
}

func newVisitor(f *sandboxtest.Fleet) *visitor {
	jar, err := cookiejar.New(nil)
	f.Check(err)
	return &visitor{fleet: f, client: &http.Client{Jar: jar}, header: http.Header{}}
}

func signedIn(f *sandboxtest.Fleet, token string) *visitor {
	f.T.Helper()
	v := newVisitor(f)
	v.post("/signin", "token", token).want(http.StatusOK, "Sign out")
	return v
}

func (v *visitor) get(path string) visit {
	v.fleet.T.Helper()
	return v.send(http.MethodGet, path, "")
}

// post takes the form's names and values in turn.
func (v *visitor) post(path string, fields ...string) visit {
	v.fleet.T.Helper()
	form := url.Values{}
	for field := range slices.Chunk(fields, 2) {
		form.Set(field[0], field[1])
	}
	return v.send(http.MethodPost, path, form.Encode())
}

func (v *visitor) send(method, path, body string) visit {
	v.fleet.T.Helper()
	request, err := http.NewRequest(method, v.fleet.Server.HTTPURL+path, strings.NewReader(body))
	v.fleet.Check(err)
	request.Header = v.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := v.client.Do(request)
	v.fleet.Check(err)
	defer response.Body.Close()
	html, err := io.ReadAll(response.Body)
	v.fleet.Check(err)
	return visit{response, v.fleet.T, string(html)}
}

func (v visit) want(status int, texts ...string) visit {
	v.tb.Helper()
	if v.StatusCode != status {
		v.tb.Errorf("%s has status %d, want %d", v, v.StatusCode, status)
	}
	for _, text := range texts {
		if !strings.Contains(v.html, text) {
			v.tb.Errorf("%s lacks %q", v, text)
		}
	}
	return v
}

func (v visit) without(texts ...string) visit {
	v.tb.Helper()
	for _, text := range texts {
		if strings.Contains(v.html, text) {
			v.tb.Errorf("%s has %q", v, text)
		}
	}
	return v
}

func (v visit) String() string { return fmt.Sprint(v.Request.Method, " ", v.Request.URL.RequestURI()) }
