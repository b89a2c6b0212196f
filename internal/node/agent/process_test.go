package agent_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/childtest"
	"kedge/internal/node/agent"
	"kedge/internal/protocol"
)

const childVariable = "KEDGE_TEST_AGENT"

// TestMain is also the agent for tests that must kill one or limit it.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	err := agent.Run(context.Background(), agent.Config{
		Root: os.Args[1], StateDir: os.Args[2], Timings: agent.Timings{RetryMin: 100 * time.Millisecond, RetryMax: time.Second},
		Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	panic(err)
}

// process is an enrolled machine whose agent is a child process.
type process struct {
	*machine
	plane *plane
	child *exec.Cmd
}

func newProcess(t *testing.T) *process {
	p := &process{machine: newMachine(t), plane: newPlane(t, must(net.Listen("tcp", "127.0.0.1:0")))}
	p.enroll(p.plane)
	t.Cleanup(p.kill)
	return p
}

func (p *process) spawn() {
	p.child = exec.Command(must(os.Executable()), p.config.Root, p.config.StateDir)
	p.child.Env, p.child.Stderr = append(os.Environ(), childVariable+"=1"), p.t.Output()
	check(p.t, childtest.Start(p.child, syscall.SIGKILL))
}

func (p *process) kill() {
	if p.child != nil {
		check(p.t, p.child.Process.Kill())
		_ = p.child.Wait() // it says that the child was killed
		p.child = nil
	}
}

// freeze returns once the child has stopped.
func (p *process) freeze() {
	check(p.t, p.child.Process.Signal(unix.SIGSTOP))
	check(p.t, unix.Waitid(unix.P_PID, p.child.Process.Pid, &unix.Siginfo{}, unix.WSTOPPED, nil))
}

func (p *process) outcomes() (outcomes []string) {
	for _, result := range p.plane.seen().results {
		outcomes = append(outcomes, result.ReleaseUUID+" "+string(result.Pass.HostState))
	}
	return outcomes
}

func (p *process) awaitOutcome(want string) {
	p.t.Helper()
	await(p.t, "the result "+want, func() bool { return strings.Contains(strings.Join(p.outcomes(), ","), want) })
}

// gate is a health check that holds a pass in the middle, for as long as the test wants.
type gate struct {
	url     string
	reached chan struct{}
	hold    chan struct{}
	// when is what the file "first" must hold for that. A trial also probes before it changes anything.
	when atomic.Value
}

func newGate(t *testing.T, m *machine) *gate {
	g := &gate{reached: make(chan struct{}), hold: make(chan struct{}, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if m.read("etc/app/first") != g.when.Load() {
			return
		}
		select {
		case <-g.hold:
			g.reached <- struct{}{}
			<-r.Context().Done()
		default:
		}
	}))
	t.Cleanup(server.Close)
	g.url = server.URL
	g.when.Store("two")
	return g
}

// release writes the file "first", then passes the gate, then writes "second".
func (g *gate) release(content string) map[string]string {
	return fleetOf(
		fileResource("first", content),
		"type: Check, name: gate, requires: ['File[first]'], desired: {http: '"+g.url+"'}",
		fileResource("second", content)+", requires: ['Check[gate]']",
	)
}

func onGatedRelease(t *testing.T) (*process, *gate) {
	t.Parallel()
	p := newProcess(t)
	g := newGate(t, p.machine)
	p.plane.offer(p.plane.publish("v1", g.release("one")))
	p.spawn()
	p.awaitOutcome("v1 converged")
	return p, g
}

func (p *process) expectRecovery() {
	p.t.Helper()
	p.spawn()
	p.awaitOutcome("v2 converged")
	equal(p.t, "the files", p.read("etc/app/first")+p.read("etc/app/second"), "twotwo")
	equal(p.t, "a failure was reported", strings.Contains(strings.Join(p.outcomes(), ","), "failed"), false)
	await(p.t, "the clean-up", func() bool { return p.releasesOnDisk() == 1 })
}

func TestKilledDuringADownload(t *testing.T) {
	p, g := onGatedRelease(t)
	halfway := make(chan struct{})
	p.plane.failFirst(1, "/v2/", func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		p.plane.serve(whole, r)
		must(w.Write(whole.Body.Next(whole.Body.Len() / 2)))
		check(t, http.NewResponseController(w).Flush())
		close(halfway)
		<-r.Context().Done()
	})
	p.plane.offer(p.plane.publish("v2", g.release("two")))
	<-halfway
	p.kill()
	p.expectRecovery()
}

func TestKilledDuringAnUnpack(t *testing.T) {
	p, g := onGatedRelease(t)
	files := g.release("two")
	for i := range 2000 {
		files[fmt.Sprintf("assets/%d", i)] = "x"
	}
	// The kill races the unpack, so it is repeated until it leaves half a release.
	for round := 0; ; round++ {
		files["nonce"] = rand.Text()
		work := p.plane.publish("v2", files)
		work.Generation = int64(round)
		partial := filepath.Join(p.store.ReleasesDir(), work.Artifact.SHA256+".partial")
		exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
		p.plane.offer(work)
		await(t, "the unpack", func() bool { return exists(partial+"/assets") || exists(strings.TrimSuffix(partial, ".partial")) })
		if p.kill(); exists(partial) {
			break
		}
		p.spawn()
	}
	p.expectRecovery()
}

func TestKilledDuringAnApply(t *testing.T) {
	p, g := onGatedRelease(t)
	g.hold <- struct{}{}
	p.plane.offer(p.plane.publish("v2", g.release("two")))
	<-g.reached
	p.kill()
	equal(t, "the files in mid-pass", p.read("etc/app/first")+p.read("etc/app/second"), "twoone")
	p.expectRecovery()
}

func TestAReleaseThatKillsTheAgentEveryTimeIsReverted(t *testing.T) {
	p, g := onGatedRelease(t)
	for range 3 {
		g.hold <- struct{}{}
	}
	p.plane.offer(p.plane.publish("v2", g.release("two")))
	for range 3 {
		<-g.reached
		p.kill()
		p.spawn()
	}
	p.awaitOutcome("v2 failed")
	p.awaitFile("etc/app/first", "one")
	equal(t, "latched", p.status().Failing.Latched, true)
}

func TestKilledDuringARevert(t *testing.T) {
	p, g := onGatedRelease(t)
	g.when.Store("one")
	g.hold <- struct{}{}
	p.plane.offer(p.plane.publish("bad", fleetOf(
		fileResource("first", "bad"), fileResource("second", "bad"), fileResource("broken", "{{ secrets.missing }}"),
	)))
	<-g.reached
	p.kill()
	equal(t, "the files in mid-revert", p.read("etc/app/first")+p.read("etc/app/second"), "oneone")
	equal(t, "restoring", p.status().Restoring, true)

	p.plane.edit(func(s *planeState) { s.assignment.Yanked = []string{"bad"} })
	p.spawn()
	await(t, "the pass of v1", func() bool { return !p.status().Restoring })
	p.awaitOutcome("bad failed")
	equal(t, "the results", strings.Join(p.outcomes(), ","), "v1 converged,bad failed")
	equal(t, "drift records", len(must(p.store.Drift())), 0)
}

// A file size limit of 0 makes every write fail as a full disk does, and needs no privilege.
func TestAFullDisk(t *testing.T) {
	p, g := onGatedRelease(t)
	var roomy unix.Rlimit
	check(t, unix.Prlimit(p.child.Process.Pid, unix.RLIMIT_FSIZE, nil, &roomy))
	check(t, unix.Prlimit(p.child.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: roomy.Max}, nil))

	p.write("etc/app/second", "mine")
	p.awaitOutcome("v1 failed")
	equal(t, "the file that could not be replaced", p.read("etc/app/second"), "mine")
	p.plane.offer(p.plane.publish("v2", g.release("two")))
	p.awaitOutcome("v2 failed")
	p.plane.pause(true)
	polls := p.plane.seen().requests[protocol.PathPoll]
	await(t, "more polls", func() bool { return p.plane.seen().requests[protocol.PathPoll] > polls+1 })
	equal(t, "a pause that is not on disk is confirmed", p.plane.seen().status.PauseConfirmed, false)

	check(t, unix.Prlimit(p.child.Process.Pid, unix.RLIMIT_FSIZE, &roomy, nil))
	await(t, "the confirmation", func() bool { return p.plane.seen().status.PauseConfirmed })
	p.plane.pause(false)
	p.awaitOutcome("v2 converged")
	equal(t, "the files", p.read("etc/app/first")+p.read("etc/app/second"), "twotwo")
}
