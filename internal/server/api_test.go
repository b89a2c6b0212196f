package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server/control"
)

// send makes a request exactly as given, and returns the status and the body.
func send(f *fleet, token, method, path, content string) (int, string) {
	f.T.Helper()
	request, err := http.NewRequestWithContext(f.T.Context(), method, f.Server.HTTPURL+path, strings.NewReader(content))
	f.Check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	f.Check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	f.Check(err)
	return response.StatusCode, string(answer)
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Scripted("web-1", "staging", "web")
	snapshot := func() (all string) {
		for _, path := range []string{protocol.PathEvents, protocol.PathRings, protocol.PathEnvironments, protocol.PathMachines, protocol.PathAccount} {
			all += string(sandboxtest.Get[json.RawMessage](f, path))
		}
		return all
	}
	before := snapshot()
	deep := strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40)
	for _, c := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"POST /api/config/rings/", `{"slug": "edge",`, 422, "not JSON"},
		{"POST /api/config/rings/", `{"slug": "edge"} {}`, 422, "not JSON"},
		{"POST /api/config/rings/", `["edge"]`, 422, "object"},
		{"POST /api/config/rings/", "{\"slug\": \"edge\", \"name\": \"caf\xe9\"}", 422, "UTF-8"},
		{"POST /api/config/rings/", ``, 422, "body is required"},
		{"POST /api/config/rings/", `{"name": "Edge"}`, 422, "slug is required"},
		{"POST /api/config/rings/", `{"slug": "../edge"}`, 422, "slug"},
		{"POST /api/config/rings/", `{"slug": "web"}`, 409, "already exists"},
		{"POST /api/config/rings/", `{"slug": "edge", "failure_treshold": 1}`, 422, "failure_treshold: unknown field"},
		{"POST /api/config/rings/", `{"slug": "edge", "name": "` + strings.Repeat("x", 5<<20) + `"}`, 413, "too large"},
		{"PATCH /api/config/rings/web", `{"name": "Web", "slug": "www"}`, 422, "slug: it cannot change"},
		{"PATCH /api/config/rings/web", `{"name": "Web", "max_in_flight": "2"}`, 422, "max_in_flight"},
		{"PATCH /api/config/rings/web", `{"name": "Web", "max_in_flight": -1}`, 422, "max_in_flight"},
		{"PATCH /api/config/rings/web", `{"wave_ladder": [{"after_seconds": 0, "pct": 101}]}`, 422, "wave_ladder"},
		{"PATCH /api/config/rings/web", `{"wave_ladder": []}`, 422, "wave_ladder"},
		{"PATCH /api/config/rings/web", `{"on_failure": "ignore"}`, 422, "on_failure"},
		{"PATCH /api/config/rings/web", `{"config_values": [1]}`, 422, "config_values"},
		{"PATCH /api/config/rings/web", `{"config_values": ` + deep + `}`, 422, "config_values"},
		{"PATCH /api/config/rings/web", `{"config_values": {"a": "{{ secrets. }}"}}`, 422, "config_values"},
		{"PATCH /api/config/rings/nope", `{}`, 404, `no ring "nope"`},
		{"PUT /api/config/rings/web", `{}`, 405, "PATCH"},
		{"DELETE /api/config/rings/web", ``, 409, "web-1"},
		{"DELETE /api/config/environments/staging", ``, 409, "web-1"},
		{"PATCH /api/config/environments/prod", `{"maintenance_windows": [{"start": "22:00", "end": "02:00", "timezone": "Mars/Olympus"}]}`, 422, "Mars/Olympus"},
		{"PATCH /api/provisioning/machines/web-1", `{"ring_slug": "db", "environment_slug": "qa"}`, 422, `no environment "qa"`},
		{"PATCH /api/provisioning/machines/web-1", `{"ring_slug": "db", "role_names": ["x"]}`, 422, `no role "x"`},
		{"PATCH /api/provisioning/machines/web-1", `{"labels": {"kedge/ring": "db"}}`, 422, "reserved"},
		{"PATCH /api/provisioning/machines/web-1", `{"ring_slug": null}`, 422, "ring_slug"},
		{"PATCH /api/provisioning/machines/web-1", `{"hostname": "web-2"}`, 422, "hostname"},
		{"PATCH /api/config/account", `{"repo_url": "/etc"}`, 422, "repo_url"},
		{"PATCH /api/config/account", `{"auto_deploy": true, "config_list_merge": "append"}`, 422, "config_list_merge"},
		{"POST /api/config/secrets/", `{"name": "a b", "value": "x"}`, 422, "name"},
		{"POST /api/config/secrets/", `{"name": "KEY", "value": ""}`, 422, "empty"},
		{"POST /api/config/variables/", `{"name": "ZONE"}`, 422, "value is required"},
		{"POST /api/config/webhooks/", `{"url": "file:///etc/passwd"}`, 422, "url"},
		{"POST /api/config/webhooks/", `{"url": "https://example.com", "events": ["rollout.done"]}`, 422, "rollout.completed"},
		{"POST /api/provisioning/enrollment-tokens/", `{"ring_slug": "edge"}`, 422, `no ring "edge"`},
		{"POST /api/provisioning/enrollment-tokens/", `{"ttl_seconds": 0}`, 422, "ttl_seconds"},
		{"POST " + buildPath, `{"git_ref": "--upload-pack=id"}`, 422, "git_ref"},
		{"POST " + buildPath, `{"git_ref": "v1; id"}`, 422, "git_ref"},
		{"POST " + buildPath, `{"git_ref": "main", "fixes_version": "v0.1.0"}`, 422, "fixes_version"},
		{"POST " + buildPath, `{"git_ref": "main", "engine": "chef"}`, 422, "engine"},
		{"POST /api/config/releases/upload-intent", `{}`, 404, "no such path"},
		{"POST /api/config/rollouts/", `{"config_release_uuid": "v0.1.0"}`, 404, "v0.1.0"},
		{"GET /api/provisioning/machines/?limit=-1", ``, 422, "limit"},
		{"GET /api/provisioning/machines/?env_slug=prod", ``, 422, "env_slug"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, answer := send(f, f.Login.Token, method, path, c.body)
		var problem protocol.Problem
		if json.Unmarshal([]byte(answer), &problem) != nil || status != c.status || !strings.Contains(problem.Detail, c.cause) {
			t.Errorf("%s %.80s: got %d %.300s, want %d with %q", c.request, c.body, status, answer, c.status, c.cause)
		}
	}
	equal(t, "the account afterwards", snapshot(), before)
}

// operations returns every method and path of the OpenAPI document.
func operations(f *fleet) (all [][2]string) {
	f.T.Helper()
	_, text := send(f, "", http.MethodGet, "/api/openapi.json", "")
	var document struct{ Paths map[string]map[string]any }
	f.Check(json.Unmarshal([]byte(text), &document))
	for path, methods := range document.Paths {
		for method := range methods {
			all = append(all, [2]string{strings.ToUpper(method), path})
		}
	}
	if len(all) < 70 {
		f.T.Fatalf("the document has only %d operations", len(all))
	}
	return all
}

// validBody passes the checks that come before a use case is called.
func validBody(method, path string) string {
	switch {
	case method == http.MethodGet || method == http.MethodDelete:
		return ""
	case path == buildPath:
		return `{"git_ref": "main"}`
	case path == protocol.PathRollouts:
		return `{"config_release_uuid": "v1.0.0"}`
	case path == protocol.PathTokens:
		return `{"name": "mine", "scope": "write"}`
	}
	return "{}"
}

func TestEveryOperationNeedsATokenAndEveryChangeAWriteToken(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	reader := sandboxtest.Post[protocol.Token](f, protocol.PathTokens, body{"name": "reader"})
	revoked := sandboxtest.Post[protocol.Token](f, protocol.PathTokens, body{"name": "revoked", "scope": "write"})
	f.Delete(protocol.PathTokens + "/" + revoked.UUID)
	for _, operation := range operations(f) {
		method, path := operation[0], strings.ReplaceAll(operation[1], "{uuid}", "web")
		for _, token := range []string{"", "wrong", revoked.Token} {
			status, _ := send(f, token, method, path, validBody(method, path))
			equal(t, method+" "+path+" with a bad token", status, http.StatusUnauthorized)
		}
		status, _ := send(f, reader.Token, method, path, validBody(method, path))
		equal(t, method+" "+path+" is forbidden to a reader", status == http.StatusForbidden, method != http.MethodGet)
	}
}

func TestAccountsCannotSeeEachOther(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	rollout := f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	work := m.Apply()
	f.Check(m.Report(t.Context(), protocol.Report{Drift: []protocol.DriftRecord{{ID: "1", Ref: "File[motd]"}}}))
	post(f, protocol.PathRoles, body{"name": "role"})
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "open-sesame"})
	post(f, protocol.PathVariables, body{"name": "ZONE", "value": "a"})
	post(f, protocol.PathWebhooks, body{"url": f.Server.HTTPURL, "events": []string{"release.yanked"}})
	post(f, releasePath("v1.0.0")+"/preview", nil)

	_, err := f.Server.Plane.CreateAccount(t.Context(), "other", control.Wiring{})
	f.Check(err)
	operator, err := f.Server.Plane.Operator(t.Context(), "other")
	f.Check(err)
	token, err := operator.CreateToken(t.Context(), protocol.TokenRequest{Name: "admin", Scope: protocol.ScopeWrite})
	f.Check(err)
	other := f.As(token.Token)

	for _, operation := range operations(f) {
		method, path := operation[0], operation[1]
		list, _, isItem := strings.Cut(path, "/{uuid}")
		if !isItem {
			continue
		}
		id := sandboxtest.Get[[]struct{ UUID string }](f, list)[0].UUID
		status, _ := send(f, token.Token, method, strings.ReplaceAll(path, "{uuid}", id), validBody(method, path))
		equal(t, method+" "+path, status, http.StatusNotFound)
		if _, listed := send(f, token.Token, http.MethodGet, list, ""); strings.Contains(listed, id) {
			t.Errorf("%s lists another account's object", list)
		}
	}
	other.Refused(http.MethodPost, protocol.PathRollouts, body{"config_release_uuid": rollout.ReleaseUUID}, http.StatusNotFound, "")
	equal(t, "drift", len(sandboxtest.Get[[]any](other, protocol.PathDrift)), 0)
	equal(t, "events", len(events(other, "subject="+rollout.UUID)), 0)

	// The same hostname is free in another account, whose machine cannot write into this one's results.
	stranger := other.Scripted("web-1", "", "")
	forged := protocol.Result{ID: "forged", WorkID: work.WorkID, Pass: protocol.FailedPass("web-1", "step", io.EOF)}
	f.Check(stranger.Report(t.Context(), protocol.Report{Results: []protocol.Result{forged}}))
	equal(t, "results", len(sandboxtest.Get[[]any](f, rolloutPath("v1.0.0")+"/apply-results")), 1)
}

func TestListsArePagedAndFiltered(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	for _, hostname := range []string{"web-2", "db-1", "web-1", "web-3"} {
		f.Scripted(hostname, "staging", hostname[:len(hostname)-2])
	}
	post(f, machinePath("web-3")+"/config-pause", nil)
	f.Patch(machinePath("web-2")+"/", body{"environment_slug": ""})
	for filters, want := range map[string]string{
		"": "db-1 web-1 web-2 web-3", "limit=2&offset=1": "web-1 web-2", "offset=9": "", "search=WEB&paused=false": "web-1 web-2",
		"ring_slug=web&environment_slug=staging": "web-1 web-3", "hostname=db-1": "db-1", "host_state=failed": "",
	} {
		var hostnames []string
		for _, m := range sandboxtest.Get[[]protocol.Machine](f, protocol.PathMachines+"/?"+filters) {
			hostnames = append(hostnames, m.Hostname)
		}
		equal(t, filters, strings.Join(hostnames, " "), want)
	}
	equal(t, "a search for a wildcard", len(events(f, "search=%25")), 0)
	equal(t, "a search of events", len(events(f, "type=machine&search=WEB-3")), 2)
}
