package agent_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"kedge/internal/protocol"
)

func TestAHandEditThatNewWorkOverwritesIsRecorded(t *testing.T) {
	w := newWatched(t)
	w.plane.pause(true)
	await(t, "the pause", func() bool { return w.plane.seen().status.PauseConfirmed })
	w.write("etc/app/motd", "mine\n")
	w.plane.offer(w.plane.publish("v2", fleetOf(fileResource("motd", "new\n"), fileResource("marker", "new"))))
	w.plane.pause(false)
	w.awaitFile("etc/app/motd", "new\n")

	record := w.awaitDrift(isRepaired)
	equal(t, "the diff shows the edit", strings.Contains(record.Diff, "-mine\n+hello"), true)
	equal(t, "the kept content", string(must(os.ReadFile(record.Kept))), "mine\n")
	equal(t, "the records", len(must(w.store.Drift())), 1)
}

func TestTheResultHasWhatAnInterruptedPassChanged(t *testing.T) {
	w := newWatched(t)
	var ready atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			answer.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	w.plane.offer(w.plane.publish("v2", fleetOf(fileResource("motd", "new\n"), fileResource("marker", "ok"),
		"type: Check, name: up, desired: {timeout: 10m, http: '"+server.URL+"'}")))
	w.awaitFile("etc/app/motd", "new\n")
	w.stop()
	ready.Store(true)
	w.start()

	var changed []string
	await(t, "the result", func() bool {
		for _, result := range w.plane.seen().results {
			if result.ReleaseUUID != "v2" {
				continue
			}
			for _, unit := range result.Pass.Resources {
				if unit.Changed() {
					changed = append(changed, unit.Ref)
				}
			}
			equal(t, "the outcome", result.Pass.Outcome, protocol.OutcomeChanged)
			return true
		}
		return false
	})
	equal(t, "what has changed", strings.Join(changed, " "), "File[motd]")
}
