package server_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestHistoryIsBoundedButKeepsTheResultThatGates(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	good := m.Apply(protocol.Unit{Ref: "File[motd]", Action: protocol.ActionCreate, State: protocol.UnitConverged, Diff: "+one\n"})
	equal(t, "changes_json", results(f, "web-1")[0].StateResults[0].ChangesJSON, `{"action":"create","diff":"+one\n"}`)
	f.Deploy("v1.1.0", sandboxtest.Motd("two"))
	m.Fail("File[motd]", "no space left")

	var report protocol.Report
	quiet := protocol.NewPass("web-1", "", []protocol.Unit{{Ref: "File[motd]", Action: protocol.ActionNone, State: protocol.UnitConverged}}, false)
	for i := range 198 {
		report.Results = append(report.Results, protocol.Result{ID: fmt.Sprint(i), WorkID: good.WorkID, Pass: quiet})
	}
	f.Check(m.Report(t.Context(), report))
	kept := results(f, "web-1")
	equal(t, "rows", len(kept), 51)
	equal(t, "units of a quiet pass", len(kept[0].StateResults), 0)
	equal(t, "the oldest row", kept[50].StateResults[0].Comment, "no space left")
	f.Check(m.Report(t.Context(), report))
	equal(t, "the newest row, once the report has come again", results(f, "web-1")[0].CreatedAt, kept[0].CreatedAt)
	equal(t, "after green passes over the old release", states(f, "v1.1.0")["web-1"], protocol.MachineFailed)
}

func TestAReportThatIsSentAgainCountsOnce(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Patch(ringPath("web"), body{"failure_count_threshold": 5})
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	failed := protocol.Report{Results: []protocol.Result{{ID: "1", WorkID: m.Work().WorkID, Pass: protocol.FailedPass("web-1", "pull", http.ErrServerClosed)}}}
	f.Check(m.Report(t.Context(), failed))
	m.Apply()
	f.Check(m.Report(t.Context(), failed))
	equal(t, "rows", len(results(f, "web-1")), 2)
	equal(t, "state", states(f, "v1.0.0")["web-1"], protocol.MachineApplied)

	f.WantRefusal(m.Report(t.Context(), protocol.Report{Results: []protocol.Result{{ID: "a\x00b"}}}), http.StatusUnprocessableEntity, "id")
	huge := protocol.Result{ID: "2", Pass: protocol.Pass{Resources: make([]protocol.Unit, protocol.MaxReportUnits+1)}}
	f.WantRefusal(m.Report(t.Context(), protocol.Report{Results: []protocol.Result{huge}}), http.StatusRequestEntityTooLarge, "limit")
}

func TestDriftIsSummedUp(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	one, two := f.Scripted("web-1", "staging", "web"), f.Scripted("web-2", "staging", "web")
	report := func(m *sandboxtest.Scripted, records ...protocol.DriftRecord) {
		f.Check(m.Report(t.Context(), protocol.Report{Drift: records}))
	}
	report(one, protocol.DriftRecord{ID: "old", Ref: "File[old]", FoundAt: f.Now()})
	f.Skip(48 * time.Hour)
	open := protocol.DriftRecord{ID: "1", Ref: "File[site]", FoundAt: f.Now().Add(-5*time.Hour - time.Minute)}
	report(one, open, protocol.DriftRecord{ID: "2", Ref: "Service[cron]", FoundAt: f.Now().AddDate(1, 0, 0)})
	report(two, protocol.DriftRecord{ID: "1", Ref: "File[site]", FoundAt: f.Now(), LastedMS: new(10.0), Repaired: true, Fight: true})
	open.Repaired, open.LastedMS, open.Restarted = true, new(30.0), []string{"Service[nginx]"}
	report(one, open)

	summary := sandboxtest.Get[protocol.DriftSummary](f, protocol.PathDrift+"/summary")
	equal(t, "totals", fmt.Sprint(summary.Records, summary.Machines, summary.Repaired, summary.MeanLastedMS, summary.WorstLastedMS), "3 2 2 20 30")
	equal(t, "the worst resource", summary.Resources[0], protocol.ResourceDrift{Ref: "File[site]", Records: 2, Machines: 2, Fights: 1, Restarts: 1})
	equal(t, "five hours ago", summary.Timeline[18].Records, 1)
	equal(t, "in the last hour", summary.Timeline[23].Records, 2)
	listed := sandboxtest.Get[[]protocol.Drift](f, protocol.PathDrift+"/?machine_uuid=web-1&search=SITE")
	if len(listed) != 1 || listed[0].Hostname != "web-1" || listed[0].Restarted[0] != "Service[nginx]" {
		t.Errorf("one machine's drift of one resource: %+v", listed)
	}
}

func TestALargeDriftSummarySaysWhereItBegins(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	now := f.Now().UnixMicro()
	_, err := connect(t, f.Config).Exec(fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50100)
		INSERT INTO drift SELECT 'm', CAST(i AS TEXT), i, uuid, 'File[a]', %d - i, NULL, 0, 0, 0, '{}' FROM n, accounts`, now))
	f.Check(err)
	summary := sandboxtest.Get[protocol.DriftSummary](f, protocol.PathDrift+"/summary")
	equal(t, "records", summary.Records, 50_001)
	equal(t, "since", summary.Since.UnixMicro(), now-50_001)
}

func TestAFleetThatIsEquallyBehindShowsIt(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	machines := []*sandboxtest.Scripted{f.Scripted("web-1", "staging", "web"), f.Scripted("web-2", "staging", "web")}
	f.Scripted("spare", "", "")
	f.Repo.Date = "2026-01-01T00:00:00Z"
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	for _, m := range machines {
		m.Apply()
	}
	f.Repo.Date = "2026-01-01T04:12:00Z"
	f.Release("v1.1.0", sandboxtest.Motd("two"))
	equal(t, "behind a release that was only built", sandboxtest.Get[protocol.FleetSummary](f, protocol.PathFleet).HostsBehindNewest, 0)
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.1.0"})

	summary := sandboxtest.Get[protocol.FleetSummary](f, protocol.PathFleet)
	equal(t, "behind", summary.HostsBehindNewest, 2)
	equal(t, "lag", time.Duration(summary.WorstRevisionLagSeconds)*time.Second, 4*time.Hour+12*time.Minute)
	equal(t, "converged", summary.HostsByState[protocol.HostConverged], 2)
	equal(t, "unknown", summary.HostsByState[protocol.HostUnknown], 1)

	post(f, releasePath("v1.1.0")+"/yank", nil)
	equal(t, "behind a yanked release", sandboxtest.Get[protocol.FleetSummary](f, protocol.PathFleet).HostsBehindNewest, 0)
}
