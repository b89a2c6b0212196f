//go:build system

package e2e_test

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"kedge/internal/testbed"
)

// buildPackages returns a directory with the debs of version v1.2.3.
func buildPackages(t *testing.T) string {
	t.Helper()
	packages := t.TempDir()
	dist := exec.Command("go", "run", "./scripts/dist", "-out", packages, "-arch", runtime.GOARCH, "-formats", "deb", "-version", "v1.2.3")
	dist.Dir = "../.."
	if output, err := dist.CombinedOutput(); err != nil {
		t.Fatalf("cannot build the packages: %v\n%s", err, output)
	}
	return packages
}

func TestGettingStartedWorksAsWrittenFromThePackages(t *testing.T) {
	t.Parallel()
	packages := buildPackages(t)
	server, web := testbed.Debian(t), testbed.Debian(t)
	machines := map[string]*testbed.Machine{"# on the server": server, "# on web-1": web}
	for _, m := range machines {
		m.Copy("/root", os.DirFS(packages))
		m.Run(`rm "$(command -v kedge)"; echo '127.0.0.1 localhost kedge.example.com' >>/etc/hosts`)
	}
	web.Run(`apt-get install -y sudo`)
	web.Forward("8443", func() (net.Conn, error) { return server.DialContext(t.Context(), "tcp", "127.0.0.1:8443") })

	var printed string
	for _, block := range shellBlocks(t, "getting-started.md") {
		where, script, _ := strings.Cut(block, "\n")
		if strings.Contains(script, "THE-TOKEN") {
			script = strings.Replace(script, "THE-TOKEN", regexp.MustCompile(`kedge_enroll_\w+`).FindString(printed), 1)
			if pasted, _, _ := strings.Cut(script, "\nsystemctl"); !strings.Contains(printed, pasted) {
				t.Errorf("the page says to paste\n%s\nbut the command printed\n%s", pasted, printed)
			}
		}
		printed = machines[where].Run(`cd /root && timeout 120 bash -euo pipefail -c "$1"`, script)
	}
	if !strings.Contains(printed, "Hello from web-1, in staging.") {
		t.Errorf("the last block printed:\n%s", printed)
	}
	web.Await(`kedge drift | grep home-page`)
	server.Run(`kedge version | grep -E '^kedge v1.2.3, commit [0-9a-f]{40}$'
		dpkg -L kedge | grep -x /usr/share/man/man1/kedge-deploy.1
		test -s /usr/share/bash-completion/completions/kedge
		test "$(ps -o user= -C kedge-server)" = kedge`)

	// An upgrade restarts the agent. Removal stops it, and leaves the state.
	agent := web.Run(`systemctl show -P MainPID kedge-agent`)
	web.Run(`dpkg -i /root/kedge_*.deb`)
	web.Await(`systemctl is-active kedge-agent && test "$(systemctl show -P MainPID kedge-agent)" != "$1"`, agent)
	web.Run(`dpkg -r kedge && test -s /var/lib/kedge/format`)
	web.Await(`! pgrep -x kedge`)
}
