//go:build system

package e2e_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// TestEveryRequestOfTheManualWorks runs the shell blocks of docs/api.md in order, with real curl and a real agent.
func TestEveryRequestOfTheManualWorks(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	m := f.Agent("db-1", "", "")
	f.Tag("v1.29.0", sandboxtest.Motd("bad, with {{ values.workers }} workers"))
	f.Tag("v1.29.1", sandboxtest.Motd("fixed, with {{ values.workers }} workers"))

	cmd := exec.Command("timeout", "120", "bash", "-euo", "pipefail", "-c", strings.Join(shellBlocks(t, "api.md"), ""))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "KEDGE_SERVER=" + f.Server.URL, "KEDGE_TOKEN=" + f.Login.Token, "KEDGE_CA=" + f.CAFile()}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v, after:\n%s", err, output)
	}
	f.Await("the three reapplies", func() bool {
		return sandboxtest.Get[[]protocol.ApplyResult](f, client.Item(protocol.PathMachines, m.UUID)+"/apply-results")[0].AppliedGeneration == 3
	})
	if motd, _ := os.ReadFile(m.Path("/etc/motd")); string(motd) != "fixed, with third-pool workers" {
		t.Errorf("the machine ended with %q", motd)
	}
}
