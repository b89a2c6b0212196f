package cloudinit_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"kedge/internal/cloudinit"
	"kedge/internal/protocol"
)

var token = protocol.EnrollmentToken{Token: "kedge_enroll_SECRET_abc", ServerURL: "https://[::1]:8443/it's $HOME", Hostname: "web-1"}

// run runs a script among stand-ins that print their arguments. That of kedge also prints its token file,
// and ends with a status.
func run(t *testing.T, script, status string) (string, error) {
	t.Helper()
	standIns := `sudo() { "$@"; }
		systemctl() { echo systemctl "$@"; }
		kedge() { printf '<%s>' "$@"; for file; do :; done; echo " reads $(cat "$file")"; return ` + status + "; }\n"
	output, err := exec.Command("sh", "-c", standIns+script).CombinedOutput()
	return string(output), err
}

const enrolled = "<enroll><--server><https://[::1]:8443/it's $HOME><--hostname><web-1><--token-file><FILE> reads kedge_enroll_SECRET_abc\n"

func TestCommandKeepsTheTokenOutOfArguments(t *testing.T) {
	if output, err := run(t, cloudinit.Command(token), "0"); err != nil || output != strings.Replace(enrolled, "FILE", "/dev/stdin", 1) {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestSnippetStartsTheAgentOnlyAfterEnrolling(t *testing.T) {
	var config struct {
		Files  []struct{ Path, Permissions, Content string } `yaml:"write_files"`
		Runcmd []string
	}
	snippet := cloudinit.Snippet(token)
	if err := yaml.Unmarshal([]byte(snippet), &config); err != nil || !strings.HasPrefix(snippet, "#cloud-config\n") || config.Files[0].Permissions != "0600" {
		t.Fatalf("%v in\n%s", err, snippet)
	}
	for status, then := range map[string]string{"0": "systemctl enable --now kedge-agent\n", "1": ""} {
		file := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(file, []byte(config.Files[0].Content), 0o600); err != nil {
			t.Fatal(err)
		}
		output, err := run(t, strings.ReplaceAll(config.Runcmd[0], config.Files[0].Path, file), status)
		if output != strings.Replace(enrolled, "FILE", file, 1)+then || (err == nil) != (status == "0") {
			t.Errorf("when kedge exits %s: %q, %v", status, output, err)
		}
		if _, err := os.Stat(file); err == nil {
			t.Errorf("when kedge exits %s, the token stays on disk", status)
		}
	}
}
