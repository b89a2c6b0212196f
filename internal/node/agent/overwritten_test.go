package agent_test

import (
	"os"
	"strings"
	"testing"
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
