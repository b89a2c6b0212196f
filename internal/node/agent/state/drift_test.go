package state_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"kedge/internal/protocol"
)

func TestAMassRepairKeepsTheDriftLogWithinItsBound(t *testing.T) {
	store, dir := claimedStore(t)
	records := make([]protocol.DriftRecord, 200)
	for i := range records {
		records[i] = protocol.DriftRecord{ID: strconv.Itoa(i), Diff: strings.Repeat("x", 60<<10)}
	}
	check(t, store.AppendDrift(records))
	for _, name := range []string{"agent/drift.jsonl", "agent/drift.old.jsonl"} {
		info, err := os.Stat(dir.Path(name))
		if check(t, err); info.Size() > 4<<20 {
			t.Errorf("%s has %d bytes", name, info.Size())
		}
	}
	logged, err := store.Drift()
	check(t, err)
	for i, record := range logged {
		if want := records[len(records)-len(logged)+i].ID; record.ID != want {
			t.Fatalf("the log has %s in place of %s", record.ID, want)
		}
	}
}
