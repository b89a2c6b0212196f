package state_test

import (
	"fmt"
	"os"
	"testing"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func claimedStore(t *testing.T) (state.Store, *host.State) {
	dir, err := host.OpenState(t.TempDir())
	check(t, err)
	release, err := state.In(dir).Claim()
	check(t, err)
	t.Cleanup(release)
	return state.In(dir), dir
}

func TestAStormOfDriftPushesOutOnlyOlderDrift(t *testing.T) {
	store, dir := claimedStore(t)
	outbox, err := store.Outbox()
	check(t, err)
	check(t, outbox.Add(protocol.Report{Results: []protocol.Result{{ID: "gating"}}}))
	// With a file in the directory's place, the rest are queued in memory.
	check(t, os.Rename(dir.Path("agent/outbox"), dir.Path("aside")))
	check(t, os.WriteFile(dir.Path("agent/outbox"), nil, 0o600))
	for i := range 600 {
		if outbox.Add(protocol.Report{Drift: []protocol.DriftRecord{{ID: fmt.Sprint(i)}}}) == nil {
			t.Fatal("a report that was not saved gave no error")
		}
	}
	check(t, os.Remove(dir.Path("agent/outbox")))
	check(t, os.Rename(dir.Path("aside"), dir.Path("agent/outbox")))

	var all protocol.Report
	for outbox.Len() > 0 {
		batch, done, err := outbox.Next()
		if check(t, err); len(batch.Drift) > protocol.MaxReportRecords {
			t.Errorf("a batch has %d records", len(batch.Drift))
		}
		all.Results, all.Drift = append(all.Results, batch.Results...), append(all.Drift, batch.Drift...)
		done()
	}
	if len(all.Results) != 1 || len(all.Drift) != 500 || all.Drift[0].ID != "100" || all.Drift[499].ID != "599" {
		t.Errorf("got %d results and %d drift records from %s", len(all.Results), len(all.Drift), all.Drift[0].ID)
	}
}

func TestADamagedReportIsNamedAndPassedOver(t *testing.T) {
	store, dir := claimedStore(t)
	check(t, dir.WriteFile("agent/outbox/0000000000000007-result.json", []byte("{")))
	outbox, err := store.Outbox()
	check(t, err)
	check(t, outbox.Add(protocol.Report{Results: []protocol.Result{{ID: "whole"}}}))
	batch, done, err := outbox.Next()
	if done(); err == nil || len(batch.Results) != 1 || outbox.Len() != 0 {
		t.Errorf("got %+v and %v, leaving %d", batch, err, outbox.Len())
	}
}

func TestTheDriftLogIsBoundedAndSurvivesATornLine(t *testing.T) {
	store, dir := claimedStore(t)
	check(t, dir.WriteFile("agent/drift.jsonl", []byte(`{"id": "torn", "re`)))
	check(t, store.AppendDrift([]protocol.DriftRecord{{ID: "a"}, {ID: "b"}, {ID: "a", Repaired: true}}))
	records, err := store.Drift()
	if check(t, err); len(records) != 2 || !records[0].Repaired {
		t.Errorf("got %+v", records)
	}
	for i := range 20 {
		check(t, store.AppendDrift([]protocol.DriftRecord{{ID: fmt.Sprint(i), Diff: fmt.Sprintf("%1000000s", "")}}))
	}
	records, err = store.Drift()
	if check(t, err); len(records) < 4 || len(records) > 10 || records[len(records)-1].ID != "19" {
		t.Errorf("it holds %d records", len(records))
	}
}
