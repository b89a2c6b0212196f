package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestAReapplyPrunesAtEachScope(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	current, old := f.Scripted("web-1", "staging", "web"), f.Scripted("web-2", "staging", "web")
	current.Status.Features = []protocol.Feature{protocol.FeaturePrune}
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	current.Apply()
	old.Apply()

	for path, tooOld := range map[string]string{
		machinePath("web-1") + "/config-reapply": "0 []", ringPath("web") + "/reapply": "1 [web-2]", envPath("staging") + "/reapply": "1 [web-2]",
	} {
		answer := sandboxtest.Post[protocol.Reapplied](f, path, body{"prune": true})
		equal(t, path+": too old", fmt.Sprint(answer.TooOld, answer.TooOldHostnames), tooOld)
		contains(t, path+": the log", events(f, "search=reapply")[0].Text, "and to prune its leftovers")
		f.Restart()
		current.Close() // their connections went with the server
		old.Close()
		equal(t, path+": web-1 prunes", current.Apply().Prune, true)
		equal(t, path+": web-2 prunes", old.Apply().Prune, false)
		post(f, path, nil)
		equal(t, path+": a plain reapply prunes", current.Apply().Prune, false)
	}

	before := old.Work().WorkID
	f.Refused(http.MethodPost, machinePath("web-2")+"/config-reapply", body{"prune": true}, http.StatusConflict, "too old to prune")
	equal(t, "the work after a refusal", old.Work().WorkID, before)
}

func TestFeaturesThatTheServerDoesNotUseCostNoWrite(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	lastWritten := func(features ...protocol.Feature) time.Time {
		f.Skip(time.Second)
		m.Status.Features = features
		m.Assignment()
		return machine(f, "web-1").LastSeenAt.UTC()
	}
	without, with := lastWritten(), lastWritten(protocol.FeaturePrune)
	equal(t, "a new feature is written", with.After(without), true)
	equal(t, "the same again", lastWritten(protocol.FeaturePrune), with)
	equal(t, "one from the future", lastWritten("teleport", protocol.FeaturePrune), with)
}

func TestWhatWasNotUndoneIsNamedUntilAPassSucceeds(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Patch(ringPath("web"), body{"failure_count_threshold": 0})
	post(f, protocol.PathSecrets, body{"name": "db", "value": "hunter2-hunter2"})
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	m.Apply()
	f.Deploy("v1.1.0", sandboxtest.Motd("two"))
	why := func() string { return sandboxtest.Get[protocol.Explanation](f, machinePath("web-1")+"/why").Text }

	pass := protocol.FailedPass("web-1", "Service[shop]", errors.New("it died"))
	pass.Undone, pass.NotUndone = true, []protocol.Remnant{{Ref: "Exec[migrate]", Reason: "its undo said\nhunter2-hunter2"}}
	pass.Leftovers = []protocol.Leftover{{Ref: "File[old]", Reason: "/etc/hunter2-hunter2 stays"}}
	m.Finish(pass)
	stored := results(f, "web-1")[0]
	equal(t, "the result", fmt.Sprint(stored.Undone, stored.NotUndone, stored.Leftovers),
		"true [{Exec[migrate] its undo said\n***REDACTED***}] [{File[old] /etc/***REDACTED*** stays false}]")

	// The retry does not run the command again.
	pass.NotUndone = []protocol.Remnant{{Ref: "Package[shop]", Reason: "an upgrade stays"}}
	m.Finish(pass)
	f.Restart()
	contains(t, "why", why(), " Not undone: Exec[migrate] (its undo said ***REDACTED***), Package[shop] (an upgrade stays).")
	equal(t, "failures", len(sandboxtest.Get[[]protocol.FailureGroup](f, rolloutPath("v1.1.0")+"/failures")[0].NotUndone), 2)

	m.Apply()
	equal(t, "why", why(), "web-1 runs v1.1.0, which is being rolled out; that changes with the next rollout.")

	pass.NotUndone = make([]protocol.Remnant, protocol.MaxReportUnits+1)
	err := m.Report(t.Context(), protocol.Report{Results: []protocol.Result{{ID: "long", WorkID: m.Work().WorkID, Pass: pass}}})
	f.WantRefusal(err, http.StatusRequestEntityTooLarge, "over the limit")
}

func TestWhatLeavesThroughValuesStaysUntilAReapplyPrunes(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	m := f.Agent("web-1", "staging", "web")
	setSites := func(sites ...string) {
		f.Patch(envPath("staging"), body{"config_values": body{"sites": sites}})
	}
	exists := func(site string) bool {
		_, err := os.Stat(m.Path("/srv/" + site))
		return err == nil
	}
	awaitLeftovers := func(want string) {
		t.Helper()
		f.Await("the leftovers "+want, func() bool {
			var refs []string
			for _, leftover := range results(f, "web-1")[0].Leftovers {
				refs = append(refs, leftover.Ref)
			}
			return fmt.Sprint(refs) == want
		})
	}
	setSites("a", "b", "c")
	f.Deploy("v1.0.0", sandboxtest.Native("type: File\nname: '{{ item.value }}'\nforEach: values.sites\nprune: true\ndesired: {path: '/srv/{{ item.value }}'}"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)

	setSites("a", "b")
	awaitLeftovers("[File[c]]")
	equal(t, "c before the reapply", exists("c"), true)
	post(f, ringPath("web")+"/reapply", body{"prune": true})
	awaitLeftovers("[]")
	equal(t, "c after the reapply", exists("c"), false)

	setSites("a")
	awaitLeftovers("[File[b]]")
	equal(t, "b, which left later", exists("b"), true)
}

func TestAPreviewTellsWhatIsPrunedFromWhatIsLeftOver(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	f.Agent("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Native("type: File\nname: goes\nprune: true\ndesired: {path: /goes}", "type: File\nname: stays\ndesired: {path: /stays}"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	f.Release("v1.1.0", sandboxtest.Native())
	preview := sandboxtest.Post[protocol.Preview](f, releasePath("v1.1.0")+"/preview", body{})
	f.Await("the preview", func() bool {
		preview = sandboxtest.Get[protocol.Preview](f, protocol.PathPreviews+"/"+preview.UUID)
		return preview.Status == protocol.PreviewDone
	})
	var groups []string
	for _, g := range preview.Groups {
		groups = append(groups, fmt.Sprintf("%s %s %t", g.Ref, g.Action, g.Leftover()))
	}
	equal(t, "the groups", fmt.Sprint(groups), "[File[goes] remove false File[stays] none true]")
}

func TestARolloutThatStartsAgainRetriesAndDoesNotReapply(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	started := f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	m.Fail("Exec[migrate]", "it exited with status 1")
	post(f, protocol.PathRollouts, body{"config_release_uuid": started.ReleaseUUID})
	equal(t, "after the second start, it is a retry", m.Work().Retry, true)
	post(f, ringPath("web")+"/reapply", nil)
	equal(t, "after a reapply, it is a retry", m.Work().Retry, false)
}
