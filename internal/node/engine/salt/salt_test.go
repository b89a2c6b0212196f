package salt_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/external/externaltest"
	"kedge/internal/node/engine/salt"
	"kedge/internal/protocol"
)

const (
	password = `s3cr3t-Pa55"word`
	pillar   = `{"nginx_workers": 4, "big": 12345678901234567, "mac": "00:11:22:33:44:55", "country": "no", "braces": "{{ 7*7 }}", "db": {"password": "s3cr3t-Pa55\"word"}}`
	facts    = `{"ring": "db", "roles": ["postgres"], "is_gateway": false}`
)

func input(t *testing.T, dir string) engine.Input {
	return engine.Input{
		Dir: dir, Host: "db-001", Values: externaltest.Values(t, pillar), Facts: externaltest.Values(t, facts), KnownSecrets: []string{password},
	}
}

func scripted(t *testing.T, script string) engine.Engine {
	machine, state := externaltest.Machine(t, t.TempDir())
	return salt.New(machine, state, externaltest.Script(t, script))
}

// replay answers a highstate as the real salt-call did.
const replay = `case "$*" in *state.highstate*) cat ../stdout; exit $(cat ../exit); esac`

type transcript struct {
	plan    bool
	outcome protocol.Outcome
	units   []string
	// says is part of the reason or the diff of the first unit.
	says string
}

var transcripts = map[string]transcript{
	"changed":       {false, protocol.OutcomeChanged, []string{"file.managed[app-config] update converged"}, `{"diff":"New file"}`},
	"unchanged":     {false, protocol.OutcomeConverged, []string{"file.managed[app-config] none converged"}, "in the correct state"},
	"test-mode":     {true, protocol.OutcomeDrifted, []string{"file.managed[app-config] update drifted"}, `-workers 4\n+workers 8`},
	"custom-module": {false, protocol.OutcomeConverged, []string{"test.configurable_test_state[greet] none converged"}, "hi"},
	"empty-sls":     {false, protocol.OutcomeFailed, []string{"salt-call none failed"}, "holds no states"},
	"no-top-match":  {false, protocol.OutcomeFailed, []string{"salt-call none failed"}, "nothing in top.sls targets this machine"},
	"missing-sls":   {false, protocol.OutcomeFailed, []string{"salt-call none failed"}, "No matching sls found for 'app'"},
	"jinja-error":   {false, protocol.OutcomeFailed, []string{"salt-call none failed"}, "has no attribute 'missing'; line 5"},
	"yaml-error":    {false, protocol.OutcomeFailed, []string{"salt-call none failed"}, "found conflicting ID 'a'"},
	"secret-in-diff": {
		false, protocol.OutcomeChanged, []string{"file.managed[app-config] update converged"}, `@@\n-***REDACTED***\n+***REDACTED***\n"}`,
	},
	"state-failed": {false, protocol.OutcomeFailed, []string{
		"cmd.run[migrate] update failed", "test.succeed_without_changes[after] none blocked", "test.succeed_without_changes[unrelated] none converged",
	}, `"retcode":3,"stderr":"broken"`},
	"values-and-facts": {
		false, protocol.OutcomeConverged, []string{"test.configurable_test_state[show] none converged"},
		`{"facts": {"is_gateway": false, "ring": "db", "roles": ["postgres"]}, "pillar": {"big": 12345678901234567, "braces": "{{ 7*7 }}", ` +
			`"country": "no", "db": {"password": "***REDACTED***"}, "mac": "00:11:22:33:44:55", "nginx_workers": 4}}`,
	},
}

func (want transcript) check(t *testing.T, subject engine.Engine, input engine.Input) {
	t.Helper()
	pass := externaltest.Pass(t, subject, input, engine.Options{Plan: want.plan})
	externaltest.Expect(t, pass, want.outcome, want.units...)
	first := pass.Resources[0]
	if !strings.Contains(first.Reason+first.Diff, want.says) {
		t.Errorf("%+v does not say %s", first, want.says)
	}
	if first.Diff != "" && !json.Valid([]byte(first.Diff)) || strings.Contains(fmt.Sprint(pass), "s3cr3t") {
		t.Errorf("%+v has a broken diff, or a secret", pass)
	}
}

func TestTranscripts(t *testing.T) {
	for name, want := range transcripts {
		t.Run(name, func(t *testing.T) {
			want.check(t, scripted(t, replay), input(t, filepath.Join("testdata", name, "release")))
		})
	}
}

func TestAlreadyRunningIsNoFailureOfTheRelease(t *testing.T) {
	program, err := scripted(t, replay).Load(t.Context(), input(t, "testdata/already-running/release"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := program.Run(t.Context(), engine.Options{}); !errors.Is(err, engine.ErrBusy) {
		t.Errorf("got %v", err)
	}
}

func TestSuccessNeedsBothOutputAndStatus(t *testing.T) {
	result := func(fields string) string {
		return `echo '{"local": {"test_|-a_|-a_|-nop": {` + fields + `}}}'; `
	}
	ok, failed, broken := "test.nop[a] none converged", "test.nop[a] none failed", "salt-call none failed"
	for script, want := range map[string]transcript{
		result(`"result": false, "comment": ["x", "y"]`):         {false, protocol.OutcomeFailed, []string{failed}, "x\ny"},
		result(`"result": null, "duration": "1.5 ms"`):           {false, protocol.OutcomeFailed, []string{failed}, "only tested"},
		result(`"result": true`) + "exit 2":                      {false, protocol.OutcomeFailed, []string{ok, broken}, ""},
		result(`"result": true, "changes": "yes"`):               {true, protocol.OutcomeDrifted, []string{"test.nop[a] update drifted"}, "yes"},
		`printf '{"local": 1} {'; ` + result(`"result": true`):   {false, protocol.OutcomeConverged, []string{ok}, ""},
		result(`"result": true, "x": {"local": 1}`) + `echo bye`: {false, protocol.OutcomeConverged, []string{ok}, ""},
		`echo '{"local": {}}'`:                                   {false, protocol.OutcomeFailed, []string{broken}, "no states"},
		`echo '{"local": []}'`:                                   {false, protocol.OutcomeFailed, []string{broken}, "no reason"},
		`echo '{"local": {"a'`:                                   {false, protocol.OutcomeFailed, []string{broken}, "printed no result"},
		`echo Traceback >&2; exit 1`:                             {false, protocol.OutcomeFailed, []string{broken}, "Traceback"},
	} {
		t.Run("", func(t *testing.T) { want.check(t, scripted(t, script), input(t, "testdata/changed/release")) })
	}
}

func TestValuesTravelOnlyInPrivateFiles(t *testing.T) {
	out := filepath.Join(t.TempDir(), "seen")
	machine, state := externaltest.Machine(t, t.TempDir())
	spy := externaltest.Script(t, `{ echo "$@"; env; find "$3/.." -perm /077 -printf 'OPEN %p\n'; grep -rl s3cr3t "$3/.."; } >`+out+"\n"+replay)
	externaltest.Pass(t, salt.New(machine, state, spy), input(t, "testdata/changed/release"), engine.Options{})
	seen, _ := os.ReadFile(out)
	if text := string(seen); strings.Contains(text, "s3cr3t") || strings.Contains(text, "OPEN") || !strings.Contains(text, "pillar/values.sls") {
		t.Errorf("salt-call saw:\n%s", seen)
	}
	if _, err := os.Stat(state.Path("saltstack", "run")); err == nil {
		t.Error("the pillar outlived the pass")
	}
}

func TestRefusesKeysThatPillarWouldSwallow(t *testing.T) {
	_, err := scripted(t, "").Load(t.Context(), engine.Input{Dir: "testdata/changed/release", Values: protocol.Values{"include": []any{"x"}}})
	if err == nil || !strings.Contains(err.Error(), `"include"`) {
		t.Errorf("got %v", err)
	}
}
