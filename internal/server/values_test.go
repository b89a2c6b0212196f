package server_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kedge/internal/node/agent"
	"kedge/internal/protocol"
	"kedge/internal/release"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
	"kedge/internal/server/control"
)

var saltTree = sandboxtest.Files{"top.sls": "base: {}\n"}

func compact(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestValuesComeFromFiveLayers(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	// Each layer sets its own key and those of the layers above it, so every key shows who won.
	names := []string{"account", "environment", "ring", "low", "high", "machine"}
	layer := func(i int) body {
		winners := body{}
		for _, name := range names[i:] {
			winners[name] = names[i]
		}
		return body{"won": winners, "list": []string{names[i]}}
	}
	f.Patch(protocol.PathAccount, body{"config_values": layer(0)})
	f.Patch(envPath("staging"), body{"config_values": layer(1)})
	f.Patch(ringPath("web"), body{"config_values": layer(2)})
	post(f, protocol.PathRoles, body{"name": "z-low", "config_values": layer(3)})
	post(f, protocol.PathRoles, body{"name": "a-high", "merge_priority": 101, "config_values": layer(4)})
	post(f, protocol.PathVariables, body{"name": "ZONE", "value": "{{ secrets.KEY }}"})
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "open-sesame"})
	own := layer(5)
	own["id"], own["text"] = json.Number("12345678901234567890.10"), "{{ vars.ZONE }} {{ secrets.KEY }}"
	f.Patch(machinePath("web-1"), body{"role_names": []string{"z-low", "a-high"}, "config_values": own, "region": "eu"})
	f.Deploy("v1.0.0", saltTree)

	work := m.Apply()
	equal(t, "values", compact(t, work.Values), `{"id":12345678901234567890.10,"list":["machine"],"text":"{{ secrets.KEY }} open-sesame",`+
		`"won":{"account":"account","environment":"environment","high":"high","low":"low","machine":"machine","ring":"ring"}}`)
	equal(t, "facts", compact(t, work.Facts),
		`{"account":"default","is_gateway":false,"machine_uuid":"`+m.MachineUUID+`","region":"eu","ring":"web","roles":["a-high","z-low"]}`)

	f.Patch(protocol.PathAccount, body{"config_list_merge": "concat"})
	equal(t, "a concatenated list", compact(t, m.Work().Values["list"]), compact(t, names))

	shown := sandboxtest.Get[protocol.MergedValues](f, machinePath("web-1")+"/config-values")
	equal(t, "a masked value", shown.Values["text"], "{{ secrets.KEY }} ***REDACTED***")
	layers := map[string]string{}
	for _, source := range shown.Sources {
		layers[source.Path] = source.Layer
	}
	equal(t, "the layer of won.low", layers["won.low"], "role z-low")
	equal(t, "the layer of won.environment", layers["won.environment"], "environment staging")

	change := events(f, "type=ring.changed")[0]
	equal(t, "who changed values", change.Actor, "token admin")
	contains(t, "what they changed", compact(t, change.Changes), `"to":{"list":["ring"]`)
}

func TestOnlyARealChangeOfValuesIsNewWork(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	post(f, protocol.PathSecrets, body{"name": "USED", "value": "first-value"})
	f.Patch(ringPath("web"), body{"config_values": body{"password": "{{ secrets.USED }}"}})
	f.Deploy("v1.0.0", saltTree)
	applied := m.Apply().WorkID

	post(f, protocol.PathSecrets, body{"name": "OTHER", "value": "other-value"})
	f.Patch(protocol.PathSecrets+"/USED", body{"value": "first-value"})
	f.Patch(ringPath("db"), body{"config_values": body{"a": 1}})
	f.Restart()
	m.Close()
	equal(t, "after changes that do not touch it", m.Work().WorkID, applied)

	// Rotation goes on for a machine that is left on a yanked release.
	post(f, releasePath("v1.0.0")+"/yank", nil)
	f.Patch(protocol.PathSecrets+"/USED", body{"value": "second-value"})
	stay := m.Assignment()
	if stay.Work == nil || stay.Work.WorkID == applied || stay.Work.Values["password"] != "second-value" || stay.Pull != nil {
		t.Errorf("after a rotation: %+v", stay)
	}
}

func TestAMachineIsSentOnlyTheSecretsThatItNames(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	web, db := f.Scripted("web-1", "staging", "web"), f.Scripted("db-1", "staging", "db")
	for _, name := range []string{"web-1", "db-1", "DB", "UNUSED"} {
		post(f, protocol.PathSecrets, body{"name": name, "value": "the value of " + name})
	}
	f.Patch(ringPath("db"), body{"config_values": body{"password": "{{ secrets.DB }}"}})
	f.Deploy("v1.0.0", sandboxtest.Native("type: File\nname: key\ndesired: {path: /etc/key, secretRef: \"{{ host }}\"}"))

	equal(t, "web-1's secrets", fmt.Sprint(slices.Sorted(maps.Keys(web.Work().Secrets))), "[web-1]")
	equal(t, "db-1's secrets", fmt.Sprint(slices.Sorted(maps.Keys(db.Work().Secrets))), "[DB db-1]")
	if sent := compact(t, web.Assignment()); strings.Contains(sent, "value of DB") || strings.Contains(sent, "db-1") {
		t.Errorf("web-1 was sent something of db-1's: %s", sent)
	}
}

func TestAHostLabelledForAnotherEnvironmentIsErrored(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Native("type: Host\nname: web-1\nlabels: {environment: prod}"))
	row := f.Status("v1.0.0").Machines[0]
	equal(t, "state", row.State, protocol.MachineErrored)
	contains(t, "error", row.Error, "label environment says prod")
	wantNothing(t, "while it is errored", m)
}

func TestTheServerRedactsWhatAMachineDidNot(t *testing.T) {
	t.Parallel()
	const old, current = "an \"old\" password", "line one of a key\nline two of a key"
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": old})
	f.Patch(protocol.PathSecrets+"/KEY", body{"value": current})
	f.Deploy("v1.0.0", saltTree)

	var units []protocol.Unit
	for _, leak := range []string{old, current, "+line two of a key", compact(t, current), base64.StdEncoding.EncodeToString([]byte(current))} {
		units = append(units, protocol.Unit{Ref: leak, State: protocol.UnitFailed, Reason: leak, Diff: compact(t, body{"diff": leak})})
	}
	m.Apply(units...)
	f.Check(m.Report(t.Context(), protocol.Report{Drift: []protocol.DriftRecord{{ID: "1", Ref: "File[key]", Reason: old, Diff: current}}}))

	for _, unit := range results(f, "web-1")[0].StateResults {
		for _, text := range []string{unit.StateID, unit.Comment, unit.ChangesJSON} {
			contains(t, "a stored unit", text, "***REDACTED***")
		}
		equal(t, "changes_json is JSON", json.Valid([]byte(unit.ChangesJSON)), true)
	}
	for _, path := range []string{machinePath("web-1") + "/apply-results", rolloutPath("v1.0.0") + "/failures", protocol.PathDrift} {
		if answer := string(sandboxtest.Get[json.RawMessage](f, path)); strings.Contains(answer, "of a key") || strings.Contains(answer, "password") {
			t.Errorf("%s leaks: %s", path, answer)
		}
	}
}

func TestNoSecretIsStoredLoggedOrReturnedInClear(t *testing.T) {
	t.Parallel()
	const marker = "hunter2"
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer logFile.Close()
	log := slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	f := sandboxtest.Standard(t, func(c *server.Config) { c.Log = log })
	m := f.Agent("web-1", "staging", "web", func(c *agent.Config) { c.Log = log })
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "first-" + marker})
	post(f, protocol.PathWebhooks, body{"url": f.Server.HTTPURL + "/path-" + marker, "secret": "hook-" + marker})
	f.Patch(protocol.PathAccount, body{"config_values": body{"key": "{{ secrets.KEY }}"}})
	built := f.Release("v1.0.0", sandboxtest.Motd("{{ values.key }}"))
	post(f, protocol.PathRollouts, body{"config_release_uuid": built.UUID})
	awaitMotd(f, m, "first-"+marker)
	f.Patch(protocol.PathSecrets+"/KEY", body{"value": "second-" + marker})
	f.Await("the rotation's result", func() bool { return len(results(f, "web-1")) == 2 })
	operator, err := f.Server.Plane.Operator(t.Context(), server.DefaultAccount)
	f.Check(err)
	_, err = operator.Wire(t.Context(), control.Wiring{RepoURL: new("https://git:repo-" + marker + "@git.example.com/fleet.git")})
	f.Check(err)

	places := map[string]string{}
	for _, path := range []string{
		protocol.PathAccount, protocol.PathSecrets, protocol.PathSecrets + "/KEY", protocol.PathWebhooks, protocol.PathEvents,
		protocol.PathMachines, protocol.PathTokens, protocol.PathDrift, rolloutPath("v1.0.0") + "/status",
		rolloutPath("v1.0.0") + "/apply-results", machinePath("web-1") + "/config-values",
	} {
		places[path] = string(sandboxtest.Get[json.RawMessage](f, path))
	}
	account := sandboxtest.Get[protocol.Account](f, protocol.PathAccount)
	tarball, err := f.Server.Store.Tarball(t.Context(), account.UUID, built.TarballSHA256)
	f.Check(err)
	tree, err := release.Open(tarball)
	f.Check(err)
	for _, files := range []fs.FS{tree, os.DirFS(f.DataDir()), os.DirFS(filepath.Dir(logFile.Name()))} {
		f.Check(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && path != server.AdminTokenFile {
				var content []byte
				content, err = fs.ReadFile(files, path)
				places[path] = string(content)
			}
			return err
		}))
	}
	contains(t, "the log", places["log"], "v1.0.0")
	for place, content := range places {
		if strings.Contains(content, marker) || strings.Contains(content, f.Login.Token) {
			t.Errorf("%s holds a secret", place)
		}
	}
}
