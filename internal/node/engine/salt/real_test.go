package salt_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/external/externaltest"
	"kedge/internal/node/engine/salt"
	"kedge/internal/protocol"
)

func realSalt(t *testing.T) engine.Engine {
	program, err := exec.LookPath("salt-call")
	if err != nil {
		t.Skip("salt-call is not on PATH")
	}
	t.Parallel()
	machine, state := externaltest.Machine(t, t.TempDir())
	t.Cleanup(func() {
		if kept, _ := exec.Command("grep", "-rl", "s3cr3t", state.Path()).Output(); len(kept) > 0 {
			t.Errorf("a secret was left in %s", kept)
		}
	})
	return salt.New(machine, state, program)
}

// moved copies a recorded release so that it manages files in target.
func moved(t *testing.T, name, target string) string {
	files := map[string]string{}
	for _, file := range []string{"top.sls", "app.sls", "_modules/hello.py"} {
		if text, err := os.ReadFile(filepath.Join("testdata", name, "release", file)); err == nil {
			files[file] = strings.ReplaceAll(string(text), "/srv/example", target)
		}
	}
	return externaltest.Dir(t, files)
}

func TestRealSaltGivesTheRecordedResults(t *testing.T) {
	subject, target := realSalt(t), t.TempDir()
	for _, name := range []string{
		"state-failed", "custom-module", "no-top-match", "jinja-error", "changed", "unchanged", "test-mode", "secret-in-diff", "values-and-facts",
	} {
		given := input(t, moved(t, name, target))
		if name == "test-mode" {
			given.Values["nginx_workers"] = json.Number("8")
		}
		transcripts[name].check(t, subject, given)
		want := map[string]string{"test-mode": "workers 4\n", "secret-in-diff": password + "\n"}[name]
		if got, _ := os.ReadFile(filepath.Join(target, "app.conf")); want != "" && string(got) != want {
			t.Errorf("after %s the file holds %q", name, got)
		}
	}
}

func TestRealSaltSwitchesModulesWithTheRelease(t *testing.T) {
	subject := realSalt(t)
	release := func(tier string) engine.Input {
		return input(t, externaltest.Dir(t, map[string]string{
			"_grains/tier.py": "def tier():\n    return {'tier': '" + tier + "'}\n",
			"top.sls":         "base:\n  '*':\n    - {{ grains['tier'] }}\n",
			tier + ".sls":     tier + "-{{ grains['kedge']['ring'] }}:\n  test.nop\n",
		}))
	}
	old, next := release("old"), release("new")
	for i, given := range []engine.Input{old, next, old} {
		want := "test.nop[" + []string{"old", "new", "old"}[i] + "-db] none converged"
		externaltest.Expect(t, externaltest.Pass(t, subject, given, engine.Options{}), protocol.OutcomeConverged, want)
	}
}
