package cli_test

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"kedge/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kedge": func() { os.Exit(cli.Main()) }})
}

// TestScripts runs the commands as a user would, from the scripts in testdata/script.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/script", RequireExplicitExec: true})
}
