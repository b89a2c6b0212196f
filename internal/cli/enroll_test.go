package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestEnroll(t *testing.T) {
	f, root := sandboxtest.Standard(t), t.TempDir()
	f.Scripted("first", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("hello {{ host }}"))
	token := func() string {
		token, err := f.EnrollmentToken(t.Context(), protocol.EnrollmentRequest{EnvironmentSlug: "staging", RingSlug: "web", Hostname: "web-1"})
		f.Check(err)
		return token
	}
	enroll := func(variable string, succeeds bool, want string, args ...string) {
		t.Helper()
		command := exec.Command("kedge", append([]string{"enroll", "--root", root, "--server", f.Server.URL, "--hostname", "web-1"}, args...)...)
		command.Env = append(os.Environ(), "KEDGE_ENROLL_TOKEN="+variable)
		if out, err := command.CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(out), want) {
			t.Fatalf("enroll %v: %v, and no %q in:\n%s", args, err, want, out)
		}
	}

	used, file := token(), filepath.Join(t.TempDir(), "token")
	f.Check(os.WriteFile(file, []byte("\ufeff"+used+"\r\n"), 0o600))
	enroll("", true, "left it converged", "--token-file", file, "--wait")
	if motd, _ := os.ReadFile(filepath.Join(root, "etc/motd")); string(motd) != "hello web-1" || f.Status("v1.0.0").Summary.Applied != 1 {
		t.Errorf("the file holds %q, and the rollout says %+v", motd, f.Status("v1.0.0").Summary)
	}

	fresh := token()
	enroll(fresh, false, "already enrolled")
	enroll(used, false, "token", "--force")
	enroll(fresh, true, `"hostname": "web-1"`, "--force", "--json")

	f.Deploy("v1.0.1", sandboxtest.Native("type: Check\nname: broken\ndesired: {command: ['false'], timeout: 1ms}"))
	enroll("", false, "left it failed", "--force", "--wait", "--token", token())
}
