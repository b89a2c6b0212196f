package operator_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"kedge/internal/cli"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

// BenchmarkTree is what an operator's command pays before it starts. Those for a machine skip most of it.
func BenchmarkTree(b *testing.B) {
	for b.Loop() {
		cli.Root()
	}
}

// BenchmarkTenThousand runs each command as a whole process, over TLS, during a rollout to 10,000 machines.
func BenchmarkTenThousand(b *testing.B) {
	const size = 10_000
	program := b.TempDir() + "/kedge"
	if output, err := exec.Command("go", "build", "-o", program, "kedge/cmd/kedge").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	f := sandboxtest.Standard(b)
	logIn(b, f, f.Login.Server)
	must(b, "ring set web --halt-count 0")
	crowd, err := f.AddCrowd(b.Context(), "staging", "web", size)
	f.Check(err)
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	f.Check(crowd[:100].Apply(b.Context(), protocol.Unit{Ref: "File[motd]", State: protocol.UnitFailed, Reason: "no space left"}))
	f.Check(crowd.Apply(b.Context(), protocol.Unit{Ref: "File[motd]", Action: protocol.ActionCreate, State: protocol.UnitConverged}))

	preview := sandboxtest.Post[protocol.Preview](f, protocol.PathReleases+"/v1.0.0/preview", nil)
	f.Check(crowd.Each(func(_ int, m sandbox.Member) error {
		own := protocol.Unit{Ref: "File[motd]", Action: protocol.ActionUpdate, Diff: "--- a\n+++ b\n@@ -0,0 +1 @@\n+" + m.Hostname + "\n"}
		return m.AnswerPreview(b.Context(), protocol.PreviewAnswer{UUID: preview.UUID, Units: []protocol.Unit{own}})
	}))

	repository := sandboxtest.Native()["datum.yaml"]
	var hosts strings.Builder
	for _, m := range crowd {
		fmt.Fprintf(&hosts, "---\ndatum: v1alpha1\ntype: Host\nname: %s\nlabels: {ring: db}\n", m.Hostname)
	}
	f.Check(os.WriteFile("datum.yaml", []byte(repository+hosts.String()), 0o644))

	host := crowd[size/2].Hostname
	for _, line := range []string{
		"fleet", "fleet drift", "event list", "machine list", "machine list --json", "machine list --state failed",
		"machine show " + host, "machine why " + host, "machine values " + host, "machine results " + host,
		"machine set " + host + " --label a=b", "machine sync --dry-run", "__complete machine why staging-web-001",
		"rollout status", "rollout machines", "rollout failures", "rollout results", "release list", "release previews v1.0.0", "env list",
		"env set staging --set workers=4", "ring pause web --wait 0s", "ring unpause web", "ring reapply web",
	} {
		b.Run(line, func(b *testing.B) {
			var cpu float64
			for b.Loop() {
				cmd := exec.Command(program, strings.Fields(line)...)
				if _, err := cmd.Output(); err != nil {
					b.Fatal(err)
				}
				cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			}
			b.ReportMetric(cpu*1000/float64(b.N), "client-cpu-ms/op")
		})
	}
}
