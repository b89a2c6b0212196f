//go:build system

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/client"
	"kedge/internal/node/agent"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// ancestry appends the arguments and environment of each process between itself and the test to a file.
const ancestry = `pid=$$
while [ "$pid" != "$1" ] && [ "$pid" -gt 1 ]; do
	cat /proc/$pid/cmdline /proc/$pid/environ
	pid=$(sed -n 's/^PPid:\s*//p' /proc/$pid/status)
done >>"$2"
`

func TestASaltReleaseDoesWhatItsPreviewSaid(t *testing.T) {
	program, err := exec.LookPath("salt-call")
	if err != nil {
		t.Skip("salt-call is not on PATH")
	}
	previewAndRollOut(t, "file.managed[config]", func(c *agent.Config) { c.SaltCall = program }, sandboxtest.Files{
		"top.sls": "base:\n  '*':\n    - app\n",
		"app.j2":  "workers {{ pillar['workers'] }} in {{ grains['durantic']['ring'] }}\npassword {{ pillar['password'] }}\n",
		"app.sls": `
config:
  file.managed: [{name: "{{ pillar['target'] }}/app.conf"}, {source: "salt://app.j2"}, {template: jinja}]
look:
  cmd.run: [{name: "{{ pillar['look'] }}"}, {onchanges: [{file: config}]}]
`,
	})
}

func TestAnAnsibleReleaseDoesWhatItsPreviewSaid(t *testing.T) {
	previewAndRollOut(t, "template[config]", func(c *agent.Config) { c.AnsiblePlaybook = "ansible-playbook" }, sandboxtest.Files{
		"ansible.cfg": "[defaults]\ngathering = explicit\nhome = " + t.TempDir(),
		"app.j2":      "workers {{ workers }} in {{ kedge_facts.ring }}\npassword {{ password }}\n",
		"site.yml": `
- hosts: web
  tasks:
    - {name: config, template: {src: app.j2, dest: "{{ target }}/app.conf"}, notify: look}
  handlers:
    - {name: look, command: "{{ look }}"}
`,
	})
}

// previewAndRollOut takes a release that writes app.conf in the value target, and then runs the value look.
// These engines cannot be kept to a root, so both machines manage one temporary directory.
func previewAndRollOut(t *testing.T, ref string, useEngine func(*agent.Config), files sandboxtest.Files) {
	t.Parallel()
	f, target := sandboxtest.Standard(t), t.TempDir()
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(target, name))
		return string(text)
	}
	const before, secret = "workers 2 in web\npassword old-sesame\n", "open-sesame"
	f.Check(os.WriteFile(filepath.Join(target, "app.conf"), []byte(before), 0o600))
	f.Check(os.WriteFile(filepath.Join(target, "ancestry.sh"), []byte(ancestry), 0o600))
	sandboxtest.Post[any](f, protocol.PathSecrets, sandboxtest.JSON{"name": "PASSWORD", "value": secret})
	f.Patch(protocol.PathAccount, sandboxtest.JSON{"config_values": sandboxtest.JSON{
		"target": target, "workers": 4, "password": "{{ secrets.PASSWORD }}",
		"look": fmt.Sprintf("sh %[1]s/ancestry.sh %[2]d %[1]s/processes", target, os.Getpid()),
	}})
	f.Agent("stg-1", "staging", "web", useEngine)
	f.Agent("web-1", "prod", "web", useEngine)
	release := f.Release("v1.0.0", files)

	preview := sandboxtest.Post[protocol.Preview](f, client.Item(protocol.PathReleases, release.UUID)+"/preview", protocol.PreviewRequest{AllowExecution: true})
	f.Await("the preview", func() bool {
		preview = sandboxtest.Get[protocol.Preview](f, client.Item(protocol.PathPreviews, preview.UUID))
		return preview.Status == protocol.PreviewDone
	})
	var planned string
	for _, group := range preview.Groups {
		if group.Machines != 2 || group.State == protocol.UnitFailed {
			t.Errorf("a group is not one change of both machines: %+v", group)
		}
		if group.Ref == ref {
			planned = group.Diff
		}
	}
	if !strings.Contains(planned, "+workers 4 in web") {
		t.Fatalf("the preview is %+v", preview)
	}
	if got := read("app.conf") + read("processes"); got != before {
		t.Errorf("the preview left %q", got)
	}

	sandboxtest.Post[any](f, protocol.PathRollouts, protocol.RolloutRequest{ReleaseUUID: release.UUID})
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	if got := read("app.conf"); got != "workers 4 in web\npassword "+secret+"\n" {
		t.Errorf("the rollout left %q", got)
	}
	results := sandboxtest.Get[[]protocol.ApplyResult](f, client.Item(protocol.PathMachines, "stg-1")+"/apply-results")
	if done := results[0].StateResults[0]; done.StateID != ref || done.ChangesJSON != planned {
		t.Errorf("the rollout did %+v, but the preview said %s", done, planned)
	}
	shown, err := json.Marshal([]any{preview, results})
	f.Check(err)
	if strings.Contains(string(shown), "sesame") {
		t.Errorf("the API shows a password: %s", shown)
	}
	if processes := read("processes"); !strings.Contains(processes, "KEDGE_ROOT=") || strings.Contains(processes, secret) {
		t.Errorf("the engine's processes are missing, or show the secret: %q", processes)
	}
}
