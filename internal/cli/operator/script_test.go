package operator_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"kedge/internal/cli"
	"kedge/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kedge": func() { os.Exit(cli.Main()) }})
}

// TestScripts runs the commands as a user would. Each script has a real server of its own, with the
// environments staging and prod and the rings web and db, and these commands:
//
//	agent HOST ENV RING    starts a real agent, whose root is $MACHINES/HOST
//	mute HOST ENV RING     enrols a machine that never hears of anything
//	tag NAME FILE          commits FILE as the one resource of the repository $REPO, and tags that
//	until FILE REGEXP      waits for a file to match
//	stop-server, start-server
func TestScripts(t *testing.T) {
	scripts, _ := filepath.Glob("testdata/script/*.txtar")
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			t.Parallel()
			f := sandboxtest.Standard(t)
			testscript.Run(t, testscript.Params{
				Files: []string{script}, RequireExplicitExec: true, Cmds: scriptCommands(f), Deadline: time.Now().Add(3 * time.Minute),
				Setup: func(env *testscript.Env) error {
					for name, value := range map[string]string{
						"KEDGE_SERVER": f.Login.Server, "KEDGE_TOKEN": f.Login.Token, "KEDGE_CA": f.CAFile(),
						"SERVER": f.Login.Server, "PLAIN": f.Server.HTTPURL, "TOKEN": f.Login.Token, "CA": f.CAFile(),
						"REPO": f.Repo.Dir, "MACHINES": filepath.Join(f.Dir, "machines"), "HOME": env.WorkDir,
						"XDG_CONFIG_HOME": filepath.Join(env.WorkDir, "config"),
					} {
						env.Setenv(name, value)
					}
					return nil
				},
			})
		})
	}
}

func scriptCommands(f *sandboxtest.Fleet) map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		"agent": func(_ *testscript.TestScript, _ bool, args []string) { f.Agent(args[0], args[1], args[2]) },
		"mute": func(_ *testscript.TestScript, _ bool, args []string) {
			f.Scripted(args[0], args[1], args[2]).Assignment()
		},
		"tag": func(ts *testscript.TestScript, _ bool, args []string) {
			f.Tag(args[0], sandboxtest.Native(ts.ReadFile(args[1])))
		},
		"until": func(ts *testscript.TestScript, _ bool, args []string) {
			pattern := regexp.MustCompile(args[1])
			f.Await(args[0]+" to match "+args[1], func() bool {
				text, _ := os.ReadFile(ts.MkAbs(args[0]))
				return pattern.Match(text)
			})
		},
		"stop-server":  func(ts *testscript.TestScript, _ bool, _ []string) { ts.Check(f.StopServer()) },
		"start-server": func(ts *testscript.TestScript, _ bool, _ []string) { ts.Check(f.StartServer(f.T.Context())) },
	}
}
