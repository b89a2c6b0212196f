//go:build system

package e2e_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"kedge/internal/drill"
)

const confirmTimeout = 12 * time.Second

// The drills mostly wait, so they all run at once, whatever -parallel says.
func TestDrills(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup
	defer running.Wait()
	run := func(name string, layout drill.Layout, test func(*testing.T, *drill.Fleet)) {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				f := drill.Start(t, drill.Settings{ConfirmTimeout: confirmTimeout}, layout)
				if test(t, f); t.Failed() {
					t.Log(f.Logs())
				}
			})
		})
	}
	for _, change := range drill.BadChanges {
		run(change.Name, change.Layout, func(t *testing.T, f *drill.Fleet) { wantContained(t, f.Run(change), change.Canaries) })
	}
	run("outage", drill.Pair, wantNoHarmFromAnOutage)
}

func wantContained(t *testing.T, o drill.Outcome, canaries drill.Layout) {
	t.Logf("%+v", o)
	if !slices.Equal(o.Reached, canaries) {
		t.Errorf("it reached machines in %v, and should have reached %v", o.Reached, canaries)
	}
	if o.Damage != "" {
		t.Errorf("the machines did not recover:\n%s", o.Damage)
	}
	if took := o.AfterDetection(); took > 15*time.Second {
		t.Errorf("a machine took %s to recover", took)
	}
	if o.Unsettled != "" {
		t.Errorf("the remedy did not end the matter:\n%s", o.Unsettled)
	}
	if !o.Reported {
		t.Error("the server does not know of the failure")
	}
}

func wantNoHarmFromAnOutage(t *testing.T, f *drill.Fleet) {
	o := f.RunOutage(3 * confirmTimeout)
	t.Logf("%+v", o)
	if !o.Undone {
		t.Error("staging kept work that it could not confirm")
	}
	if o.Failures > 0 || o.Serving != 2 {
		t.Error("both machines must serve the new release, and neither may have failed")
	}
}
