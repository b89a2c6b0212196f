package main

import (
	"os"
	"testing"

	"kedge/internal/fleet"
)

func grown(tb testing.TB, hosts int) string {
	tb.Helper()
	dir := tb.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../fleet")); err != nil {
		tb.Fatal(err)
	}
	if err := grow(dir, hosts); err != nil {
		tb.Fatal(err)
	}
	return dir
}

func TestGrownFleetIsValid(t *testing.T) {
	dir := grown(t, 200)
	if err := grow(dir, 500); err != nil {
		t.Fatal(err)
	}
	// Empty values and facts make every missing key an error.
	report := fleet.Validate(os.DirFS(dir), fleet.Target{Values: map[string]any{}, Facts: map[string]any{}})
	if report.Hosts != 500 || len(report.Errors)+len(report.Warnings)+len(report.Unchecked) > 0 {
		t.Errorf("got %+v, want 500 hosts and nothing to report", report)
	}
}
