package agent_test

import (
	"os"
	"testing"

	"kedge/internal/git/gittest"
	"kedge/internal/protocol"
)

func TestAFileDeepInANewCheckoutIsWatched(t *testing.T) {
	w, origin := newWatched(t), gittest.New(t)
	commit := origin.Commit(map[string]string{"a/b/file": "committed", "a/c/file": "committed"})
	check(t, os.Rename(origin.Dir+"/.git", w.path("origin")))
	w.plane.offer(w.plane.publish("v2", fleetOf("type: Checkout, name: app, desired: {path: /app, url: 'file:///origin', commit: '"+commit+"'}")))
	await(t, "the result of the checkout", func() bool {
		for _, result := range w.plane.seen().results {
			for _, unit := range result.Pass.Resources {
				if unit.Ref == "Checkout[app]" && unit.State == protocol.UnitConverged {
					return true
				}
			}
		}
		return false
	})
	// The pass's own writes raise one more look, which may find the first edit by chance.
	for _, name := range []string{"app/a/b/file", "app/a/c/file"} {
		w.write(name, "edited")
		w.awaitFile(name, "committed")
	}
}
