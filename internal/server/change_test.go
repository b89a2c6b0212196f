package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// wordy has the value word, at first "old", in the motd of every machine that it is given.
func wordy(t *testing.T, places ...string) (f *fleet, machines []*sandboxtest.Scripted) {
	f = sandboxtest.Standard(t)
	for _, place := range places {
		parts := strings.Split(place, "-")
		machines = append(machines, f.Scripted(place, parts[0], parts[1]))
	}
	setWord(f, protocol.PathAccount, "old")
	f.Deploy("v1.0.0", sandboxtest.Motd("{{ values.word }}"))
	applyAll(machines)
	return f, machines
}

// applyAll has the machines succeed at their work until they get no more.
func applyAll(machines []*sandboxtest.Scripted) {
	for range len(machines) + 2 {
		for _, m := range machines {
			if m.Assignment().Work != nil {
				m.Apply()
			}
		}
	}
}

func words(machines []*sandboxtest.Scripted) string {
	var all []string
	for _, m := range machines {
		all = append(all, fmt.Sprint(m.Work().Values["word"]))
	}
	return strings.Join(all, " ")
}

func TestABadValueReachesOneMachineOfEachRingAndIsChargedToNoRelease(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-db-1", "staging-web-1", "staging-web-2", "staging-web-3", "prod-web-1")
	setWord(f, protocol.PathAccount, "typo")
	equal(t, "the stored value", sandboxtest.Get[protocol.Account](f, protocol.PathAccount).ConfigValues["word"], "typo")
	var reached []*sandboxtest.Scripted
	for _, m := range machines {
		if m.Work().Values["word"] == "typo" {
			reached = append(reached, m)
		}
	}
	if len(reached) != 2 || reached[0] != machines[0] || reached[1] == machines[4] {
		t.Fatalf("the first wave has %s", words(machines))
	}
	reached[0].Fail("Service[db]", "it died")

	change := latestChange(f)
	equal(t, "the change", fmt.Sprint(change.Status, change.Layer, change.Keys, change.Actor), "haltedaccount[word]token admin")
	equal(t, "its causes", compact(t, change.Failures), `[{"ref":"Service[db]","reason":"it died","machines":1,"hostnames":["staging-db-1"]}]`)
	equal(t, "rings halted", len(f.Status("v1.0.0").Rollout.HaltedRings), 0)
	f.Restart()
	newcomer := f.Scripted("staging-db-2", "staging", "db")
	machines = append(machines, newcomer)
	for _, m := range machines {
		m.Close()
	}
	equal(t, "the values while it is halted", words(machines), "old old old old old old")
	contains(t, "why", sandboxtest.Get[protocol.Explanation](f, machinePath("prod-web-1")+"/why").Text,
		"Change 2 (account: word) will not reach it, because it is halted: staging-db-1 failed on it in staging.")
	shown := sandboxtest.Get[protocol.MergedValues](f, machinePath("prod-web-1")+"/config-values")
	equal(t, "what it has and awaits", compact(t, shown.Values)+compact(t, shown.Waiting),
		`{"word":"old"}[{"number":2,"status":"halted","layer":"account","keys":["word"],"values":[{"path":"word","value":"typo","layer":"account"}]}]`)

	post(f, changePath(2)+"/undo", nil)
	equal(t, "the stored value after the undo", sandboxtest.Get[protocol.Account](f, protocol.PathAccount).ConfigValues["word"], "old")
	f.Refused(http.MethodPost, changePath(2)+"/retry", nil, http.StatusConflict, "it is undone")
	f.Refused(http.MethodGet, changePath(3), nil, http.StatusNotFound, "there is no change")
	var kinds []string
	for _, event := range events(f, "subject="+change.UUID) {
		kinds = append(kinds, event.Type+" by "+event.Actor)
	}
	equal(t, "its events", strings.Join(kinds, ", "), "change.undone by token admin, change.halted by kedge, change.started by token admin")
}

func TestOnlyAMachineWhoseManifestChangesProvesAChange(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "prod-web-1", "prod-web-2")
	setWord(f, envPath("staging"), "own")
	applyAll(machines)

	f.Patch(protocol.PathAccount, body{"config_values": body{"word": "old", "unused": 1}})
	equal(t, "a value that no manifest uses", fmt.Sprint(latestChange(f).Status, latestChange(f).Altered), "completed0")
	f.Patch(protocol.PathAccount, body{"config_values": body{"word": "new", "unused": 1}})
	change := latestChange(f)
	equal(t, "a value that staging hides", fmt.Sprint(change.ActiveEnvironment, change.Altered, change.Machines.Pending), "prod2 1")
}

func TestEveryKindOfEditIsStagedAndCanBeUndone(t *testing.T) {
	t.Parallel()
	const variable, secret = protocol.PathVariables + "/V", protocol.PathSecrets + "/S"
	for layer, edit := range map[string]client.Edit{
		"account":             {Method: http.MethodPatch, Path: protocol.PathAccount, Body: body{"config_list_merge": "concat"}},
		"environment staging": {Method: http.MethodPatch, Path: envPath("staging"), Body: body{"config_values": body{"a": body{"b": 1}}}},
		"ring web":            {Method: http.MethodPatch, Path: ringPath("web"), Body: body{"config_values": body{}}},
		"role cache":          {Method: http.MethodPatch, Path: protocol.PathRoles + "/cache", Body: body{"config_values": body{"a": 1}}},
		"variable V":          {Method: http.MethodPatch, Path: variable, Body: body{"value": "other"}},
		"secret S":            {Method: http.MethodPatch, Path: secret, Body: body{"value": "other-sesame", "environment_slug": "staging"}},
		"machine web-1":       {Method: http.MethodPatch, Path: machinePath("web-1"), Body: body{"role_names": []string{}, "labels": body{"a": "b"}}},
	} {
		t.Run(layer, func(t *testing.T) {
			t.Parallel()
			f := sandboxtest.Standard(t)
			m := f.Scripted("web-1", "staging", "web")
			post(f, protocol.PathRoles, body{"name": "cache"})
			post(f, protocol.PathVariables, body{"name": "V", "value": "first"})
			post(f, protocol.PathSecrets, body{"name": "S", "value": "first-sesame"})
			f.Patch(machinePath("web-1"), body{"role_names": []string{"cache"}})
			f.Patch(protocol.PathAccount, body{"config_values": body{"list": []string{"{{ vars.V }}"}, "s": "{{ secrets.S }}", "v": "{{ vars.V }}"}})
			f.Patch(ringPath("web"), body{"config_values": body{"list": []int{2}}})
			f.Deploy("v1.0.0", saltTree)
			before := m.Apply().WorkID
			f.Patch(envPath("staging"), body{"requires_approval": true})

			edited, err := client.Submit[any](t.Context(), f.API, edit)
			f.Check(err)
			change := sandboxtest.Get[protocol.Change](f, changePath(edited.Change))
			equal(t, "the change", fmt.Sprint(change.Layer, " ", change.AwaitingApproval), layer+" true")
			f.Restart()
			m.Close()
			equal(t, "the work before the approval", m.Work().WorkID, before)
			post(f, changePath(edited.Change)+"/approve", nil)
			equal(t, "the work after it is the same", m.Work().ValuesHash == before.ValuesHash, false)
			post(f, changePath(edited.Change)+"/undo", nil)
			equal(t, "the values after the undo", m.Work().ValuesHash, before.ValuesHash)
		})
	}
}

func TestAMachineGetsNothingOfTheChangesThatHaveNotReachedIt(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", saltTree)
	before := m.Apply().WorkID
	f.Patch(envPath("staging"), body{"requires_approval": true})
	f.Patch(protocol.PathAccount, body{"config_values": body{"app": body{"port": 80}}})
	f.Patch(protocol.PathAccount, body{"config_values": body{"app": body{"port": 80, "workers": 4}}})
	equal(t, "the work behind two changes", m.Work().WorkID, before)
	post(f, changePath(1)+"/undo", nil)
	equal(t, "the work once the first is undone", m.Work().WorkID, before)
	post(f, changePath(2)+"/approve", nil)
	equal(t, "the values of the second", compact(t, m.Work().Values), `{"app":{"workers":4}}`)
}

func TestADeletionIsStagedAndCanBeUndone(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1")
	post(f, protocol.PathSecrets, body{"name": "S", "value": "open-sesame"})
	setWord(f, protocol.PathAccount, "{{ secrets.S }}")
	applyAll(machines)
	f.Delete(protocol.PathSecrets + "/S")
	contains(t, "the change", latestChange(f).StallReason, "undefined secrets.S")
	equal(t, "the value meanwhile", words(machines), "open-sesame")
	post(f, changePath(protocol.LatestChange)+"/undo", nil)
	equal(t, "the secrets", len(sandboxtest.Get[[]protocol.Secret](f, protocol.PathSecrets)), 1)
	equal(t, "the value afterwards", words(machines), "open-sesame")
}

func TestAnUndoNeverOverwritesALaterEdit(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1")
	for _, word := range []string{"second", "third"} {
		setWord(f, protocol.PathAccount, word)
		applyAll(machines)
	}
	f.Refused(http.MethodPost, changePath(2)+"/undo", nil, http.StatusConflict, "edited since")
	post(f, changePath(3)+"/undo", nil)
	post(f, changePath(2)+"/undo", nil)
	equal(t, "the value", words(machines), "old")
}

func TestASecretsVersionIsKeptAndRedactedWhileAMachineMayHaveIt(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "staging-web-2")
	post(f, protocol.PathSecrets, body{"name": "S", "value": "sesame-0"})
	setWord(f, protocol.PathAccount, "{{ secrets.S }}")
	applyAll(machines)
	post(f, machinePath("staging-web-2")+"/config-pause", nil)
	for i := range 6 {
		f.Patch(protocol.PathSecrets+"/S", body{"value": fmt.Sprint("sesame-", i+1)})
		applyAll(machines[:1])
	}
	f.Restart()
	machines[0].Close()
	machines[1].Close()
	f.Check(machines[1].Report(t.Context(), protocol.Report{Drift: []protocol.DriftRecord{{ID: "1", Ref: "File[motd]", Diff: "-sesame-0"}}}))
	equal(t, "the diff", sandboxtest.Get[[]protocol.Drift](f, protocol.PathDrift)[0].Diff, "-***REDACTED***")
	last := latestChange(f).Number
	post(f, changePath(last)+"/undo", nil)
	equal(t, "the value after an undo", words(machines[:1]), "sesame-5")

	post(f, machinePath("staging-web-2")+"/config-unpause", nil)
	applyAll(machines)
	f.Refused(http.MethodPost, changePath(last-1)+"/undo", nil, http.StatusConflict, "what it replaced is gone")
}

func TestAnEnvironmentHasItsOwnSecret(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "prod-web-1")
	own := protocol.PathSecrets + "/S/environments/prod"
	post(f, protocol.PathSecrets, body{"name": "S", "value": "prod-sesame", "environment_slug": "prod"})
	secret := sandboxtest.Get[protocol.Secret](f, protocol.PathSecrets+"/S")
	equal(t, "the secret", fmt.Sprint(secret.Environments, secret.NoDefault), "[prod] true")
	f.Refused(http.MethodDelete, own, nil, http.StatusConflict, "the only value")
	f.Refused(http.MethodPatch, protocol.PathSecrets+"/S", body{"value": "lost-sesame", "environment_slug": "qa"}, http.StatusUnprocessableEntity, "qa")

	f.Patch(protocol.PathSecrets+"/S", body{"value": "other-sesame"})
	setWord(f, protocol.PathAccount, "{{ secrets.S }}")
	applyAll(machines)
	equal(t, "the values", words(machines), "other-sesame prod-sesame")
	f.Refused(http.MethodDelete, envPath("prod"), nil, http.StatusConflict, "its own value of the secret S")
	f.Delete(own)
	applyAll(machines)
	equal(t, "the values without it", words(machines), "other-sesame other-sesame")
}

func TestAnImmediateEditSkipsWavesAndGatesAndForbidsARevert(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "staging-web-2", "prod-web-1")
	post(f, protocol.PathSecrets, body{"name": "S", "value": "leaked-sesame"})
	setWord(f, protocol.PathAccount, "{{ secrets.S }}")
	applyAll(machines)
	f.Patch(envPath("staging"), body{"requires_approval": true})
	f.Refused(http.MethodPatch, protocol.PathSecrets+"/S?immediate=yes", body{"value": "fresh-sesame"}, http.StatusUnprocessableEntity, "immediate")
	f.Refused(http.MethodPatch, protocol.PathSecrets+"/S?imediate=true", body{"value": "fresh-sesame"}, http.StatusUnprocessableEntity, "imediate")

	// The operator first forgets the flag, and then sends the same value with it.
	f.Patch(protocol.PathSecrets+"/S", body{"value": "fresh-sesame"})
	equal(t, "the values at the gate", words(machines), "leaked-sesame leaked-sesame leaked-sesame")
	f.Patch(protocol.PathSecrets+"/S?immediate=true", body{"value": "fresh-sesame"})
	equal(t, "the values at once", words(machines), "fresh-sesame fresh-sesame fresh-sesame")
	assignment := machines[0].Assignment()
	equal(t, "no revert", fmt.Sprint(assignment.Work.NoRevert, " ", assignment.OnFailure), "true hold")
	contains(t, "the log", events(f, "type=change.started")[0].Text, "skips waves and gates")

	applyAll(machines)
	equal(t, "the change", latestChange(f).Status, protocol.ChangeCompleted)
	post(f, machinePath("staging-web-1")+"/config-reapply", nil)
	assignment = machines[0].Assignment()
	equal(t, "the next work", fmt.Sprint(assignment.Work.NoRevert, " ", assignment.OnFailure), "false revert")
}

func TestAPreviewOfAnEditStoresNothingAndAsksOnlyTheAlteredMachines(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "staging-db-1")
	edited, err := client.Submit[protocol.Ring](t.Context(), f.API, client.Edit{
		Method: http.MethodPatch, Path: ringPath("web"), Body: body{"config_values": body{"word": "new"}, "max_in_flight": 3}, Preview: true,
	})
	f.Check(err)
	stored := sandboxtest.Get[protocol.Ring](f, ringPath("web"))
	equal(t, "what is stored", fmt.Sprint(stored.ConfigValues, stored.MaxInFlight, latestChange(f).Number), "map[] 0 1")
	equal(t, "the work", words(machines), "old old")
	equal(t, "the other ring is asked", machines[1].Assignment().Preview != nil, false)
	order := machines[0].Assignment().Preview
	equal(t, "the order", fmt.Sprint(order.UUID, order.Work.Values), edited.Preview+"map[word:new]")
	f.Check(machines[0].AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: order.UUID}))
	preview := awaitPreview(f, protocol.Preview{UUID: order.UUID}, isDone)
	equal(t, "the preview", fmt.Sprint(preview.Layer, " ", preview.Machines, preview.Answered), "ring web 1 1")
}

func TestARotationReachesAMachineThatHasGoneBackFromARelease(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Patch(ringPath("web"), body{"failure_count_threshold": 0})
	staging, prod := f.Agent("stg-1", "staging", "web"), f.Agent("web-1", "prod", "web")
	post(f, protocol.PathSecrets, body{"name": "WORD", "value": "first-sesame"})
	setWord(f, protocol.PathAccount, "{{ secrets.WORD }}")
	f.Deploy("v1.0.0", greeting("one"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	obstruct(f, staging, "two")
	f.Deploy("v2.0.0", greeting("two"))
	awaitState(f, "v2.0.0", "stg-1", protocol.MachineFailed)

	f.Patch(protocol.PathSecrets+"/WORD", body{"value": "second-sesame"})
	awaitMotd(f, staging, "one second-sesame")
	awaitMotd(f, prod, "one second-sesame")
	equal(t, "the rollout", f.Status("v2.0.0").Rollout.Status, protocol.RolloutRunning)
}

func TestAnEventHoldsTheKeysThatChangedAndIsBounded(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	users := body{}
	for i := range 2000 {
		users[fmt.Sprint("u", i)] = strings.Repeat("k", 200)
	}
	for build := range 2 {
		f.Patch(protocol.PathAccount, body{"config_values": body{"users": users, "build": build}})
	}
	logged := events(f, "type=account.changed")
	equal(t, "an edit of one key", compact(t, logged[0].Changes), `{"config_values":{"from":{"build":0},"to":{"build":1}}}`)
	contains(t, "an edit of many", compact(t, logged[1].Changes), "too many to log; 2001 keys: build, users.u0, ")
	if size := len(compact(t, events(f, ""))); size > 10_000 {
		t.Errorf("the log takes %d bytes", size)
	}
}

func TestNoChangeCarriesAnotherThatIsUnderTheSameMap(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "staging-web-2", "prod-web-1")
	f.Deploy("v1.1.0", sandboxtest.Motd(`{{ toJson (get values "app") }}`))
	applyAll(machines)
	app := body{}
	for _, key := range []string{"bad1", "bad2", "bad3", "good"} {
		app[key] = true
		f.Patch(protocol.PathAccount, body{"config_values": body{"word": "old", "app": app}})
	}
	reached := map[string]int{}
	for range 12 {
		for _, m := range machines {
			given := compact(t, m.Work().Values["app"])
			if !strings.Contains(given, "bad") {
				m.Apply()
				continue
			}
			reached[strings.Replace(given, `,"good":true`, "", 1)]++
			m.Fail("Check[up]", "it is down")
		}
	}
	equal(t, "the bad values that were given", fmt.Sprint(reached), `map[{"bad1":true}:1 {"bad2":true}:1 {"bad3":true}:1]`)
	equal(t, "the good change", latestChange(f).Status, protocol.ChangeCompleted)
}

func TestAnUndoBringsBackNoReferenceToWhatWasSetMeanwhile(t *testing.T) {
	t.Parallel()
	f, machines := wordy(t, "staging-web-1", "prod-web-1")
	post(f, protocol.PathVariables, body{"name": "word", "value": "tried"})
	for _, word := range []string{"{{ vars.word }}", "plain"} {
		setWord(f, protocol.PathAccount, word)
		applyAll(machines)
	}
	plain := latestChange(f).Number
	f.Patch(protocol.PathVariables+"/word", body{"value": "untried"})
	f.Refused(http.MethodPost, fmt.Sprint(protocol.PathChanges, "/", plain, "/undo"), nil, http.StatusConflict, "have not tried")
	equal(t, "the values", words(machines), "plain plain")
}
