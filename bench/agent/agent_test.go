// Package agent_test measures the real kedge binary, enrolled with a real server:
//
//	go test -tags system -run '^$' -bench . -benchtime 1x ./bench/agent
//
// Without the tag, which needs root, it leaves out the crashed service. The files are under TMPDIR.
package agent_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

const (
	filesPerDirectory = 20
	damages           = 400
	rareDamages       = 7
	starts            = 3
	idleSpell         = 5 * time.Second
)

// machine is a root whose agent is a process of its own.
type machine struct {
	*sandboxtest.Fleet
	kedge, root, state string
	files              map[string]string
	agent              *exec.Cmd
}

func BenchmarkAgent(b *testing.B) {
	kedge := filepath.Join(b.TempDir(), "kedge")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", kedge, "kedge/cmd/kedge")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, count := range []int{200, 2000} {
		b.Run(fmt.Sprint("files=", count), func(b *testing.B) {
			for b.Loop() {
				m := converged(b, kedge, count)
				cpu := m.cpuTime()
				report(b, "repair", m.repairs(damages, 20*time.Millisecond))
				b.ReportMetric(milliseconds(m.cpuTime()-cpu)/damages, "repair-cpu-ms")
				b.ReportMetric(milliseconds(quantile(m.repairs(rareDamages, 2500*time.Millisecond), 0.5)), "repair-after-idle-p50-ms")
				report(b, "bare-write", m.bareWrites())
				m.idle(b)
				m.Check(m.StopServer())
				b.ReportMetric(milliseconds(quantile(m.startsAfterWipes(), 0.5)), "wiped-to-right-ms")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func converged(b *testing.B, kedge string, count int) *machine {
	m := &machine{Fleet: sandboxtest.Standard(b), kedge: kedge, root: b.TempDir(), state: b.TempDir(), files: map[string]string{}}
	var documents []string
	for i := range count {
		path := fmt.Sprintf("/etc/app%d/file%d.conf", i/filesPerDirectory, i)
		var content strings.Builder
		for line := range 10 + rand.N(40) {
			fmt.Fprintf(&content, "setting_%d = %d\n", line, rand.Uint64())
		}
		m.files[filepath.Join(m.root, path)] = content.String()
		documents = append(documents, fmt.Sprintf("type: File\nname: f%d\ndesired: {path: %s, mode: '0644', content: %q}", i, path, &content))
	}
	token, err := m.EnrollmentToken(b.Context(), protocol.EnrollmentRequest{EnvironmentSlug: "staging", RingSlug: "web"})
	m.Check(err)
	if out, err := m.command("enroll", "--server", m.Server.URL, "--token", token).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	m.start()
	b.Cleanup(m.stop)
	m.Deploy("v1.0.0", sandboxtest.Native(documents...))
	m.Await("the first pass", func() bool { return m.Status("v1.0.0").Summary.Applied == 1 })
	time.Sleep(time.Second)
	return m
}

func (m *machine) command(args ...string) *exec.Cmd {
	return exec.Command(m.kedge, append(args, "--root", m.root, "--state", m.state)...)
}

func (m *machine) start() {
	m.agent = m.command("agent", "--metrics-listen", "127.0.0.1:0")
	m.Check(m.agent.Start())
}

func (m *machine) stop() {
	m.Check(m.agent.Process.Signal(syscall.SIGTERM))
	m.Check(m.agent.Wait())
}

func (m *machine) verify(path string) {
	if got, err := os.ReadFile(path); err != nil || string(got) != m.files[path] {
		m.T.Fatalf("%s is not right: %v", path, err)
	}
}

func report(b *testing.B, name string, samples []time.Duration) {
	b.ReportMetric(milliseconds(quantile(samples, 0.5)), name+"-p50-ms")
	b.ReportMetric(milliseconds(quantile(samples, 0.99)), name+"-p99-ms")
}

func quantile(samples []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
