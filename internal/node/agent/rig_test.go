package agent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// machine is a temporary root and the agent that manages it.
type machine struct {
	t      *testing.T
	config agent.Config
	dir    *host.State
	store  state.Store
	stop   func()
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, stop: func() {}, config: agent.Config{
		Root: t.TempDir(), StateDir: filepath.Join(t.TempDir(), "state"),
		MetricsTextfile: filepath.Join(t.TempDir(), "kedge.prom"),
		Log:             slog.New(slog.NewTextHandler(t.Output(), nil)),
	}}
	m.dir = must(host.OpenState(m.config.StateDir))
	m.store = state.In(m.dir)
	return m
}

func (m *machine) enroll(p *plane) {
	if p.pipes != nil {
		m.config.Dial = p.dial
	}
	token := protocol.NewEnrollmentToken("secret", p.keys.CAFingerprint())
	must(agent.Enroll(m.t.Context(), m.config, agent.Enrollment{Server: p.url, Token: token, Hostname: "web-1", Replace: true}))
}

// start stops the agent if it is running, and starts it.
func (m *machine) start() {
	m.stop()
	ctx, cancel := context.WithCancel(m.t.Context())
	config := m.config
	var running sync.WaitGroup
	running.Go(func() {
		if err := agent.Run(ctx, config); err != nil {
			m.t.Error(err)
		}
	})
	m.stop = func() { cancel(); running.Wait() }
	m.t.Cleanup(m.stop)
}

func (m *machine) status() state.Status { return must(m.store.Status(time.Now())) }

func (m *machine) editPauses(edit func(*state.LocalPauses)) {
	if err := m.store.EditLocalPauses(time.Now(), func(pauses *state.LocalPauses) error { edit(pauses); return nil }); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) releasesOnDisk() int { return len(must(os.ReadDir(m.store.ReleasesDir()))) }

// metric returns the value of a series, or "".
func (m *machine) metric(series string) string {
	text, _ := os.ReadFile(m.config.MetricsTextfile)
	_, rest, _ := strings.Cut(string(text), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (m *machine) path(name string) string { return filepath.Join(m.config.Root, name) }

func (m *machine) read(name string) string {
	text, _ := os.ReadFile(m.path(name))
	return string(text)
}

func (m *machine) write(name, text string) {
	m.t.Helper()
	check(m.t, os.WriteFile(m.path(name), []byte(text), 0o644))
}

func (m *machine) awaitFile(name, want string) {
	m.t.Helper()
	await(m.t, fmt.Sprintf("%s to hold %q", name, want), func() bool { return m.read(name) == want })
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(3 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// timeline is an enrolled machine with a scripted engine, in a bubble where hours take no time.
type timeline struct {
	*machine
	*script
	plane *plane
	// delivered is how many results expectResults has gone through.
	delivered int
}

func inTimeline(t *testing.T, test func(*testing.T, *timeline)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		tl := &timeline{machine: newMachine(t), script: &script{}, plane: newPlane(t, nil)}
		tl.config.NoWatch = true
		tl.config.Engines = map[protocol.Engine]engine.Engine{protocol.EngineNative: tl.script}
		tl.enroll(tl.plane)
		test(t, tl)
	})
}

func (tl *timeline) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (tl *timeline) release(version string) *protocol.Work {
	return tl.plane.publish(version, map[string]string{"version": version})
}

// onGoodRelease starts the agent and brings it to the release v1.
func (tl *timeline) onGoodRelease() *protocol.Work {
	tl.t.Helper()
	work := tl.release("v1")
	tl.plane.offer(work)
	tl.start()
	tl.wait(time.Second)
	tl.expectRuns("v1")
	tl.expectResults("v1 changed")
	return work
}

// expectRuns checks the passes since its last call, and returns when they started.
func (tl *timeline) expectRuns(want ...string) []time.Time {
	tl.t.Helper()
	got, times := tl.takeRuns()
	if !slices.Equal(got, want) {
		tl.t.Fatalf("the engine ran %q, want %q", got, want)
	}
	return times
}

// expectResults checks the results since its last call, and returns them.
func (tl *timeline) expectResults(want ...string) []protocol.Result {
	tl.t.Helper()
	results := tl.plane.seen().results[tl.delivered:]
	tl.delivered += len(results)
	var got []string
	for _, result := range results {
		got = append(got, result.ReleaseUUID+" "+string(result.Pass.Outcome))
	}
	if !slices.Equal(got, want) {
		tl.t.Fatalf("the control plane got %q, want %q", got, want)
	}
	return results
}

// script is an engine that notes each pass. A release whose version starts with "bad" fails, and one
// with "invalid" does not load.
type script struct {
	mu    sync.Mutex
	runs  []string
	times []time.Time
	// applied is the version and values that the machine has.
	applied string
	// instead, if set, makes the passes.
	instead func(context.Context, engine.Input) (protocol.Pass, error)
}

func (s *script) override(instead func(context.Context, engine.Input) (protocol.Pass, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instead = instead
}

func (s *script) takeRuns() ([]string, []time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	runs, times := s.runs, s.times
	s.runs, s.times = nil, nil
	return runs, times
}

func (s *script) Load(_ context.Context, input engine.Input) (engine.Program, error) {
	version, err := os.ReadFile(filepath.Join(input.Dir, "version"))
	if strings.HasPrefix(string(version), "invalid") {
		err = errors.New("it does not resolve")
	}
	return scripted{script: s, input: input, version: string(version)}, err
}

type scripted struct {
	*script
	input   engine.Input
	version string
}

func (p scripted) Run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	desired := p.version
	if len(p.input.Values) > 0 {
		secret, _ := p.input.Secret("key")
		desired += fmt.Sprint(" ", p.input.Values, p.input.Facts, secret)
	}
	run := desired
	for _, flag := range []struct {
		set  bool
		name string
	}{{options.Plan, "plan"}, {options.NoExecution, "inert"}, {options.Revert, "revert"}} {
		if flag.set {
			run += " " + flag.name
		}
	}
	p.mu.Lock()
	p.runs, p.times = append(p.runs, run), append(p.times, time.Now())
	instead, was := p.instead, p.applied
	if !options.Plan {
		p.applied = desired
	}
	p.mu.Unlock()
	if instead != nil {
		return instead(ctx, p.input)
	}

	unit := protocol.Unit{Ref: "app", Action: protocol.ActionUpdate, State: protocol.UnitConverged}
	switch {
	case strings.HasPrefix(p.version, "bad") || p.input.Values["bad"] != nil:
		unit.State, unit.Reason = protocol.UnitFailed, "it broke"
	case was == desired:
		unit.Action = protocol.ActionNone
	case options.Plan:
		unit.State = protocol.UnitDrifted
	}
	return passOf(unit), nil
}

func passOf(units ...protocol.Unit) protocol.Pass { return protocol.NewPass("web-1", "", units, false) }
