package server_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
	"kedge/internal/server/cli"
)

var newFixture = flag.String("new-fixture", "", "write testdata/NAME.backup and NAME.json, for a new storage format")

// run runs a command of kedge-server on an installation.
func run(t *testing.T, config server.Config, args ...string) error {
	root := cli.Root()
	root.SetArgs(append(args, "--data", config.DataDir, "--database", config.Database))
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	return root.ExecuteContext(t.Context())
}

// vacant is a place with no installation.
func vacant(t *testing.T) server.Config {
	return server.Config{DataDir: filepath.Join(t.TempDir(), "data"), Database: postgrestest.Chosen(t), Log: sandboxtest.Logger(t)}
}

func backUp(t *testing.T, f *fleet) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kedge.backup")
	f.Check(run(t, f.Config, "backup", path))
	return path
}

// furnished has every kind of object and a row in every table. Its rollout of v1.1.0 waits for the
// machine returned.
func furnished(t *testing.T, options ...func(*server.Config)) (*fleet, *sandboxtest.Scripted) {
	f := sandboxtest.Standard(t, append(options, func(c *server.Config) { c.TagPoll = 24 * time.Hour })...)
	f.Patch(protocol.PathAccount, body{"track_config_tags": true, "config_values": body{"motd": "{{ vars.ZONE }} {{ secrets.KEY }}", "big": json.Number("12345678901234567890")}})
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "hunter2"})
	post(f, protocol.PathVariables, body{"name": "ZONE", "value": "zürich"})
	post(f, protocol.PathRoles, body{"name": "cache", "config_values": body{"size": 0.5}})
	f.Patch(ringPath("web"), body{"max_in_flight": 1})
	f.Patch(envPath("prod"), body{"requires_approval": true, "maintenance_windows": []body{{"start": "22:00", "end": "02:00", "timezone": "UTC"}}})
	web, db := f.Scripted("web-1", "staging", "web"), f.Scripted("db-1", "staging", "db")
	f.Patch(machinePath("web-1"), body{"role_names": []string{"cache"}, "labels": body{"rack": "r1"}})
	f.Deploy("v1.0.0", sandboxtest.Motd("{{ values.motd }}"))
	web.Apply(protocol.Unit{Ref: "File[motd]", Action: protocol.ActionCreate, State: protocol.UnitConverged, Diff: "+one\n"})
	db.Fail("File[motd]", "no space left")
	f.Check(web.Report(t.Context(), protocol.Report{Drift: []protocol.DriftRecord{{ID: "1", Ref: "File[motd]"}, {ID: "2", Ref: "File[motd]", Repaired: true, LastedMS: new(2.5)}}}))
	post(f, ringPath("db")+"/reapply", nil)
	f.Deploy("v1.1.0", sandboxtest.Motd("two {{ values.motd }}"))
	db.Apply()
	preview := sandboxtest.Post[protocol.Preview](f, releasePath("v1.0.0")+"/preview", nil)
	f.Check(db.AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: preview.UUID, Units: []protocol.Unit{{Ref: "File[motd]", Action: protocol.ActionUpdate}}}))
	web.Work()
	// The server refuses to connect to loopback, so this notice stays owed.
	post(f, protocol.PathWebhooks, body{"url": f.Server.HTTPURL, "secret": "shared", "events": []string{"machine.enrolled"}})
	f.Scripted("spare", "", "")
	f.Await("the refusal", func() bool { return lastWebhookError(f) != "" })
	post(f, machinePath("spare")+"/config-pause", body{"reason": "no disk"})
	f.Scripted("gone", "", "")
	f.Delete(machinePath("gone"))
	return f, web
}

// answers is what the API says of everything.
func answers(f *fleet) map[string]any {
	f.T.Helper()
	all := map[string]any{}
	for _, path := range []string{
		protocol.PathAccount, protocol.PathTokens, protocol.PathWebhooks, protocol.PathEnvironments, protocol.PathRings, protocol.PathRoles,
		protocol.PathSecrets, protocol.PathVariables, protocol.PathReleases, protocol.PathBuilds, protocol.PathRollouts, protocol.PathDrift,
		protocol.PathEvents, protocol.PathMachines, protocol.PathEnrollmentTokens, rolloutPath("v1.1.0") + "/status",
		rolloutPath("v1.0.0") + "/apply-results", machinePath("web-1") + "/config-values",
		protocol.PathPreviews + "/" + sandboxtest.Get[[]protocol.Preview](f, protocol.PathPreviews)[0].UUID,
	} {
		all[path] = sandboxtest.Get[any](f, path)
	}
	return all
}

// holds requires all of want in got, whose objects may have gained fields.
func holds(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			holds(t, path+" "+name, fields[name], value)
		}
	case []any:
		items, _ := got.([]any)
		equal(t, path+": items", len(items), len(want))
		for i := range min(len(items), len(want)) {
			holds(t, fmt.Sprint(path, " ", i), items[i], want[i])
		}
	default:
		equal(t, path, got, want)
	}
}

// carriesOn requires that a furnished fleet, which now has other storage, has lost nothing.
func carriesOn(t *testing.T, f *fleet, web *sandboxtest.Scripted, before map[string]any) {
	t.Helper()
	web.Close()
	f.Check(f.StartServer(t.Context()))
	holds(t, "afterwards", answers(f), before)
	assignment := web.Assignment()
	equal(t, "the machine's values", assignment.Work.Values["motd"], "zürich hunter2")
	f.Check(web.Pull(t.Context(), *assignment.Pull, func(tarball io.Reader) error {
		size, err := io.Copy(io.Discard, tarball)
		equal(t, "the release's size", size, assignment.Work.Artifact.Size)
		return err
	}))
	web.Apply()
	equal(t, "the rollout", states(f, "v1.1.0")["web-1"], protocol.MachineApplied)
}

func TestARestoredBackupCarriesOn(t *testing.T) {
	t.Parallel()
	f, web := furnished(t)
	before, backup := answers(f), backUp(t, f)
	info, err := os.Stat(backup)
	f.Check(err)
	equal(t, "mode", info.Mode(), 0o600)
	contains(t, "a second backup", fmt.Sprint(run(t, f.Config, "backup", backup)), "already exists")
	f.Delete(machinePath("web-1"))
	f.Check(f.StopServer())
	contains(t, "restoring over it", fmt.Sprint(run(t, f.Config, "restore", backup)), "already")

	target := vacant(t)
	f.Check(run(t, target, "restore", "--no-pause", backup))
	f.Config.DataDir, f.Config.Database = target.DataDir, target.Database
	carriesOn(t, f, web, before)
}

func TestABackupIsOneMoment(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	// Roles are made between its writes, and the export is far larger than any buffer.
	for i := range 4 {
		post(f, protocol.PathVariables, body{"name": fmt.Sprint("V", i), "value": noise(200 << 10)})
	}
	var backup bytes.Buffer
	roles := 0
	f.Check(f.Server.Backup(t.Context(), writerFunc(func(data []byte) (int, error) {
		if roles++; roles%50 == 1 {
			post(f, protocol.PathRoles, body{"name": fmt.Sprint("role-", roles)})
		}
		return backup.Write(data)
	})))
	target := vacant(t)
	_, err := server.Restore(t.Context(), target, &backup, true)
	f.Check(err)
	var objects, logged int
	f.Check(connect(t, target).QueryRow(`SELECT (SELECT COUNT(*) FROM objects WHERE kind = 'role'), COUNT(*) FROM events WHERE type = 'role.created'`).Scan(&objects, &logged))
	if made := len(events(f, "type=role")); objects != logged || logged >= made {
		t.Errorf("the backup has %d roles and %d events, of %d made", objects, logged, made)
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func unzip(t *testing.T, path string) (zipped, text []byte) {
	t.Helper()
	zipped, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(zipped))
	if err == nil {
		text, err = io.ReadAll(reader)
	}
	if err != nil {
		t.Fatal(err)
	}
	return zipped, text
}

func TestABadBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	good, text := unzip(t, "testdata/v1.backup")
	edited := func(old, replacement string) []byte {
		var out bytes.Buffer
		zipper := gzip.NewWriter(&out)
		_, err := zipper.Write(bytes.Replace(text, []byte(old), []byte(replacement), 1))
		equal(t, "zipping", cmp.Or(err, zipper.Close()), nil)
		return out.Bytes()
	}
	flipped := func(at int) []byte {
		bad := bytes.Clone(good)
		bad[at] ^= 1
		return bad
	}
	target := vacant(t)
	for name, c := range map[string]struct {
		backup []byte
		cause  string
	}{
		"empty":          {nil, "not a Kedge backup"},
		"another file":   {[]byte("SQLite format 3\x00"), "not a Kedge backup"},
		"cut short":      {good[:len(good)/2], "incomplete"},
		"no last byte":   {good[:len(good)-1], "incomplete"},
		"wrong checksum": {flipped(len(good) - 6), "checksum"},
		"flipped bit":    {flipped(len(good) / 2), "damaged"},
		"two backups":    {append(bytes.Clone(good), good...), "damaged"},
		"newer format":   {edited(`"kedge_backup":1`, `"kedge_backup":2`), "newer Kedge"},
		"newer schema":   {edited(`"schema":1`, `"schema":99`), "newer Kedge"},
	} {
		_, err := server.Restore(t.Context(), target, bytes.NewReader(c.backup), true)
		contains(t, name, fmt.Sprint(err), c.cause)
		left, _ := os.ReadDir(target.DataDir)
		equal(t, name+": files left", len(left), 0)
	}
	equal(t, "a good one afterwards", run(t, target, "restore", "testdata/v1.backup"), nil)

	other := sandboxtest.Start(t)
	other.Check(other.StopServer())
	other.Check(os.RemoveAll(filepath.Join(other.DataDir(), server.DatabaseFile)))
	contains(t, "over other keys", fmt.Sprint(run(t, other.Config, "restore", "testdata/v1.backup")), "keys of another installation")
}

func TestTheServerRefusesStorageThatItWouldMisread(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	f.Check(f.StopServer())
	db := connect(t, f.Config)
	for _, statement := range []string{
		`INSERT INTO objects SELECT 'hologram', 'id', uuid, 1, '{}' FROM accounts`,
		`DELETE FROM objects WHERE kind = 'hologram'; INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`,
	} {
		_, err := db.Exec(statement)
		f.Check(err)
		contains(t, statement, fmt.Sprint(f.StartServer(t.Context())), "newer Kedge")
	}
	f.Check(os.RemoveAll(filepath.Join(f.DataDir(), server.DatabaseFile)))
	f.Config.Database = ""
	contains(t, "a forgotten --database", fmt.Sprint(f.StartServer(t.Context())), "pass its --database")
}

// fixture is what the API said when a backup was taken.
type fixture struct {
	Now     time.Time      `json:"now"`
	Token   string         `json:"token"`
	Answers map[string]any `json:"answers"`
}

func writeFixture(t *testing.T, name string) {
	f, _ := furnished(t)
	text, err := json.Marshal(fixture{Now: f.Now(), Token: f.Login.Token, Answers: answers(f)})
	f.Check(err)
	f.Check(run(t, f.Config, "backup", name+".backup"))
	f.Check(os.WriteFile(name+".json", append(text, '\n'), 0o644))
}

// A fixture is never made again: if this fails, installations in the field would lose the same data.
func TestTheFirstStorageFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture))
	}
	var want fixture
	f := &fleet{T: t, Sandbox: &sandbox.Sandbox{Config: vacant(t)}}
	text, err := os.ReadFile("testdata/v1.json")
	f.Check(cmp.Or(err, json.Unmarshal(text, &want)))
	f.Check(run(t, f.Config, "restore", "--no-pause", "testdata/v1.backup"))
	f.Config.Listen, f.Config.HTTP, f.Config.Now = sandboxtest.OwnAddress(), sandboxtest.OwnAddress(), func() time.Time { return want.Now }
	f.Check(f.StartServer(t.Context()))
	defer func() { f.Check(f.StopServer()) }()
	f.API, err = client.NewAPI(client.Login{Server: f.Server.HTTPURL, Token: want.Token}, nil)
	f.Check(err)
	holds(t, "v1", answers(f), want.Answers)

	// Every table of the schema must be in a backup, with rows.
	_, exported := unzip(t, backUp(t, f))
	schema, err := os.ReadFile("store/migrations/00001_initial.sql")
	f.Check(err)
	for _, table := range regexp.MustCompile(`CREATE TABLE (\w+)`).FindAllSubmatch(schema, -1) {
		if !regexp.MustCompile(`"table":"` + string(table[1]) + `".*\n\[`).Match(exported) {
			t.Errorf("the backup has no row of %s", table[1])
		}
	}
}
