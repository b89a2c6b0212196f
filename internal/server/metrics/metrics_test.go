package metrics_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server/control"
)

func scrape(f *sandboxtest.Fleet, token string) (status int, text string) {
	request, err := http.NewRequest(http.MethodGet, f.Server.HTTPURL+"/metrics", nil)
	f.Check(err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	f.Check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	f.Check(err)
	return response.StatusCode, string(body)
}

func TestMetrics(t *testing.T) {
	f := sandboxtest.Standard(t)
	good, bad := f.Scripted("db-1", "staging", "db"), f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	good.Apply()
	bad.Fail("File[motd]", "the disk is full")
	f.AwaitRollout("v1.0.0", protocol.RolloutHalted)
	f.Refused(http.MethodGet, protocol.PathRings+"/none", nil, http.StatusNotFound, "none")
	await := func(series string) {
		t.Helper()
		f.Await(series, func() bool {
			_, text := scrape(f, f.Login.Token)
			return strings.Contains(text, "\n"+series)
		})
	}
	for _, series := range []string{
		`kedge_fleet_machines{account="default",state="failed"} 1`,
		`kedge_fleet_machines{account="default",state="drifted"} 0`,
		`kedge_fleet_behind_machines{account="default"} 1`,
		`kedge_fleet_release_machines{account="default",version="v1.0.0",yanked="false"} 1`,
		`kedge_rollout_status{account="default",version="v1.0.0",status="halted"} 1`,
		`kedge_rollout_halted_rings{account="default"} 1`,
		`kedge_rollout_machines{account="default",environment="staging",ring="db",state="applied"} 1`,
		`kedge_server_commit_failures_total{account="default"} 0`,
		`kedge_server_requests_total{part="api",code="404"} 1`,
		`kedge_server_request_duration_seconds_count{part="agent"} 4`,
		`go_goroutines `,
	} {
		await(series)
	}

	f.Patch(protocol.PathEnvironments+"/staging", sandboxtest.JSON{"requires_approval": true})
	f.Deploy("v1.0.1", sandboxtest.Files{"top.sls": "base: {}\n"})
	sandboxtest.Post[any](f, protocol.PathRollouts+"/v1.0.1/approve", nil)
	good.Apply()
	f.Patch(protocol.PathRings+"/db", sandboxtest.JSON{"config_values": sandboxtest.JSON{"a": 1}})
	await(`kedge_changes{account="default",status="running"} 1`)
	await(`kedge_changes_gate{account="default",gate="approval"} 1`)
	await(`kedge_changes_machines{account="default",state="waiting"} 1`)

	// An agent that hangs up is no fault of the server.
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	poll := protocol.Poll{ETag: good.Assignment().ETag, WaitSeconds: 300, Status: good.Status}
	go func() { _, _ = good.Poll(ctx, poll) }()
	await(`kedge_server_connected_agents{account="default"} 1`)
	hangUp()
	await(`kedge_server_connected_agents{account="default"} 0`)
	if _, text := scrape(f, f.Login.Token); strings.Contains(text, `code="5`) {
		t.Errorf("a hang-up counts as a fault:\n%s", text)
	}

	if status, text := scrape(f, ""); status != http.StatusUnauthorized || strings.Contains(text, "kedge_") {
		t.Errorf("without a token: %d %s", status, text)
	}
	_, err := f.Server.Plane.CreateAccount(t.Context(), "other", control.Wiring{})
	f.Check(err)
	operator, err := f.Server.Plane.Operator(t.Context(), "other")
	f.Check(err)
	reader, err := operator.CreateToken(t.Context(), protocol.TokenRequest{Name: "prometheus"})
	f.Check(err)
	_, text := scrape(f, reader.Token)
	if !strings.Contains(text, `kedge_fleet_machines{account="other",state="failed"} 0`) || strings.Contains(text, `"default"`) || strings.Contains(text, "v1.0.0") {
		t.Errorf("another account is shown:\n%s", text)
	}
}
